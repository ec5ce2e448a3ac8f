import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from blemishes import dusty, streaked
from helpers import spoil
from scenes import landscape

from denoised.config.model_files import SHIPPED
from denoised.config.noises import AUTO, NOISES
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.noise import NOISE_TYPES
from denoised.models.runtime.model_file import load_model
from denoised.models.training.recipes import RECIPES

ROOT = Path(__file__).parent.parent
# In dB: somewhat less than the weakest of each type's models gains.
LEAST_GAIN = {
    "awg": 12.5,
    "jpeg": 1.5,
    "stripe": 13,
    "salt-pepper": 32,
    "poisson": 12.5,
    "camera": 6,
    "inpaint": 18,
    "streak": 6,
    "dust": 3,
}
MARKS = {"streak": streaked, "dust": dusty}


def test_the_package_list_misses_no_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = [path.parent for path in ROOT.glob("*/__init__.py")]
    folders = {path.parent.relative_to(ROOT) for top in tops for path in top.rglob("*.py")}
    assert set(listed) == {".".join(("denoised", *folder.parts)) for folder in folders}


def test_every_noise_type_has_a_queue_and_trained_weights():
    assert set(NOISES) == {*NOISE_TYPES, AUTO}
    assert {recipe.noise for recipe in RECIPES.values()} == set(NOISE_TYPES)
    assert {path.stem for path in SHIPPED.glob("*-*.safetensors")} == set(RECIPES)
    assert sum(path.stat().st_size for path in SHIPPED.glob("*.safetensors")) < 30e6


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_each_shipped_model_restores_a_picture_unlike_its_training(recipe):
    path = recipe.path(SHIPPED)
    assert load_model(path).name == recipe.name
    clean = landscape(recipe.channels, 128)
    if recipe.noise == "inpaint":
        missing = np.random.default_rng(0).random(clean.shape[:2]) < 0.7
        damaged = clean.copy()
        damaged[missing] = clean.mean()
        restored = denoise(damaged, model=path, mask=missing)
    elif recipe.noise in MARKS:
        damaged = MARKS[recipe.noise](clean)
        restored = denoise(damaged, model=path)
    else:
        damaged = spoil(clean, recipe.noise)
        restored = denoise(damaged, model=path)
    assert psnr(restored, clean) > psnr(damaged, clean) + LEAST_GAIN[recipe.noise]


def test_the_light_parts_do_not_import_torch():
    parts = "cli.main db.summary watcher.watcher scheduler.scheduler service.supervisor"
    imports = "; ".join(f"import denoised.{part}" for part in parts.split())
    code = f"{imports}; import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
