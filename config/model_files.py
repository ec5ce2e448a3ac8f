"""Where model files are and what they are called, for parts that must not load torch."""

import hashlib
from functools import cache
from pathlib import Path

from .treatment import Treatment

SHIPPED = Path(__file__).resolve().parent.parent / "models" / "weights"
SUFFIX = ".safetensors"
DETECTOR = f"detector{SUFFIX}"
_RULES_OF_AUTO = 2  # raise it when `models/detection` chooses differently with the same weights


def model_name(engine: str, noise: str, channels: int) -> str:
    return f"{engine}-{noise}-{'grey' if channels == 1 else 'colour'}"


def model_label(path: Path) -> str:
    """The file's stem and the start of its SHA-256, as results record it."""
    return f"{path.stem}@{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"


@cache
def detector_label() -> str:
    """What decides for `auto`. A result that another one chose for is stale."""
    return f"{model_label(SHIPPED / DETECTOR)}/{_RULES_OF_AUTO}"


def models_in_use(own: Path | None) -> dict[str, Path]:
    """By name: the shipped files, or those of the same name in a user's `own` folder."""
    folders = filter(None, (SHIPPED, own))
    return {path.stem: path for folder in folders for path in sorted(folder.glob(f"*-*{SUFFIX}"))}


def current_labels(treatment: Treatment, own: Path | None) -> set[str]:
    """Every model that `treatment` could use today. A result made by another one is stale."""
    return set(map(model_label, filter(None, (*models_in_use(own).values(), treatment.model))))
