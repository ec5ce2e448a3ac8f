import json
import os
import re
import shlex
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
from helpers import program
from histories import invoke

from denoised.cli.main import dctl
from denoised.config.settings import InboxSettings, Schedule, Settings, load_settings


def commands(command=dctl, words=()):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


def test_init_changes_no_setting_and_replaces_no_file(tmp_path):
    home = tmp_path / "new"
    path = Path(json.loads(invoke("init", "--home", home, "--json").stdout)["settings"])
    assert load_settings(home) == Settings() and (home / "inbox/awg").is_dir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("strength = 0.5")
    again = invoke("--home", home, "init")
    assert (again.exit_code, path.read_text()) == (2, "strength = 0.5")


def test_every_line_of_the_template_works_once_uncommented_and_saved_on_windows(tmp_path):
    text = re.sub(r"^#(?=\S)", "", invoke("init", "--print").stdout, flags=re.MULTILINE)
    text = text.replace('format = "auto"', 'format = "jpeg"')  # as `quality` says it needs
    for alternative in ("level", "gain|read_noise|offset"):
        chosen = re.sub(rf"^({alternative}) =.*", "", text, flags=re.MULTILINE)
        (tmp_path / "denoised.toml").write_text(chosen, "utf-8-sig", newline="\r\n")
        assert load_settings(tmp_path).inboxes["microscope"].path == Path("/mnt/lab/incoming")
    keys = tomllib.loads(text)
    assert keys.keys() == Settings.model_fields.keys()
    assert keys["schedules"]["nightly"].keys() == Schedule.model_fields.keys()
    assert keys.keys() | keys["inboxes"]["microscope"].keys() >= InboxSettings.model_fields.keys()


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_each_help_has_an_example_whose_options_exist(words):
    text = invoke(*words, "--help").stdout
    example = re.search(r"Examples?:\s(.*?)\n\n", text, re.DOTALL)
    assert example and "dctl" in example[1] and all(word in example[1] for word in words)
    command = dctl
    for word in words:
        command = command.commands[word]
    if not isinstance(command, click.Group):
        own = example[1].rpartition(f" {words[-1]}")[2].partition("&&")[0]
        assert all(
            option in text.partition("Options:")[2] for option in re.findall(r" (--?[a-z-]+)", own)
        )


def test_bash_completes_commands_and_choices():
    script = 'eval "$(dctl completion bash)"; ' + "".join(
        f"COMPREPLY=(); COMP_WORDS=({line}); COMP_CWORD={len(shlex.split(line)) - 1}; "
        '_dctl_completion dctl; echo "${COMPREPLY[@]}"; '
        for line in ("dctl doc", "dctl jobs --noise sa")
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.run(
        [program("bash"), "-c", script], capture_output=True, env=os.environ | {"PATH": path}
    )
    assert shell.stdout.split() == [b"doctor", b"salt-pepper"]


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_each_command_takes_home(words):
    assert "--home DIRECTORY" in invoke(*words, "--help").stdout


@pytest.mark.parametrize("position", range(4))
def test_home_works_anywhere_in_a_nested_command(tmp_path, position):
    (tmp_path / "denoised.toml").write_text("formt = 'png'")
    words = ["models", "reset", "pyramid-awg-grey"]
    words.insert(position, f"--home={tmp_path}")
    assert f"wrong settings in {tmp_path}/denoised.toml" in invoke(*words).stderr
