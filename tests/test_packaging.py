import subprocess
import sys
import tomllib
from pathlib import Path

from denoised.config.model_files import SHIPPED
from denoised.config.noises import AUTO, NOISES
from denoised.models.noise import NOISE_TYPES
from denoised.models.runtime.model_file import load_model
from denoised.models.training.recipes import RECIPES

ROOT = Path(__file__).parent.parent


def test_the_package_list_misses_no_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = [path.parent for path in ROOT.glob("*/__init__.py")]
    folders = {path.parent.relative_to(ROOT) for top in tops for path in top.rglob("*.py")}
    assert set(listed) == {".".join(("denoised", *folder.parts)) for folder in folders}


def test_every_noise_type_has_a_queue_and_trained_weights():
    assert set(NOISES) == {*NOISE_TYPES, AUTO}
    assert {recipe.noise for recipe in RECIPES.values()} == set(NOISE_TYPES)
    for name, recipe in RECIPES.items():
        card = load_model(SHIPPED / f"{name}.safetensors").card
        assert (card.engine, card.noise) == (recipe.engine, recipe.noise)
        assert card.scores["psnr"] > card.scores["psnr_input"]
    assert sum(path.stat().st_size for path in SHIPPED.glob("*.safetensors")) < 25e6


def test_the_light_parts_do_not_import_torch():
    parts = "cli.main db.summary watcher.watcher scheduler.scheduler service.supervisor"
    imports = "; ".join(f"import denoised.{part}" for part in parts.split())
    code = f"{imports}; import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
