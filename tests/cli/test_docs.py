"""The manual names what the product has."""

import re
from pathlib import Path

from helpers import encoded, picture, spoil
from histories import run_files

from denoised.cli.main import dctl
from denoised.config.settings import InboxSettings, Schedule, Settings, load_settings
from denoised.db.history import list_jobs

DOCS = Path(__file__).parents[2] / "docs"


def missing(names, page):
    text = (DOCS / page).read_text("utf-8")
    return [name for name in names if not re.search(rf"[`\[]{name}[` .]", text)]


def test_every_setting_is_documented_and_the_examples_load(tmp_path):
    keys = [key for model in (Settings, InboxSettings, Schedule) for key in model.model_fields]
    assert missing(keys, "settings.md") == []
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "settings.md").read_text("utf-8"), re.S)
    assert examples
    for example in examples:
        (tmp_path / "denoised.toml").write_text(example)
        assert load_settings(tmp_path) != Settings()


def test_every_command_and_field_of_a_job_is_documented(home, ledger, denoiser):
    run_files(home, ledger, denoiser, {"awg/a.png": encoded(spoil(picture()))})
    (record,) = list_jobs(home, ledger.database)
    assert missing([*dctl.commands, *record], "commands.md") == []
