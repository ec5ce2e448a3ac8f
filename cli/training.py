"""The commands that make and list models."""

from dataclasses import asdict
from pathlib import Path

import click

from ..config.logs import printable
from . import options

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_validation = click.option(
    "--validation", required=True, type=_FOLDER, help="Other clean images, to score on."
)


@click.command()
@click.argument("images", nargs=-1, required=True, type=_FOLDER)
@_validation
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="For checkpoints and finished models. A run resumes from here.",
)
@click.option(
    "--model",
    "names",
    multiple=True,
    help="A name from `dctl models`. May be repeated.  [default: all]",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    default=60,
    help="For all the models together.",
)
@click.option("--from-scratch", is_flag=True, help="Do not start from the shipped weights.")
@click.option(
    "--install",
    type=click.Path(file_okay=False, path_type=Path),
    help="Copy here each model that validates better than the shipped one.",
)
@click.option("--threads", type=click.IntRange(1), help="[default: one a core]")
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@options.as_json
def train(
    images: tuple[Path, ...],
    validation: Path,
    folder: Path,
    names: tuple[str, ...],
    minutes: float,
    from_scratch: bool,
    install: Path | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Train models on folders of clean images, with noise made on the fly.

    Example: dctl train clean/ --validation held-out/ --model pyramid-awg-grey -o runs/
    """
    from ..models.devices import choose_device, tune_process
    from ..models.training.recipes import Job, install_if_better, train_recipes
    from .progress import progress_bar

    tune_process(threads)
    job = Job(names, images, validation, folder, minutes, choose_device(device), from_scratch)
    records = []
    with progress_bar("Training", minutes) as advance:
        for report in train_recipes(job, advance):
            installed = install is not None and install_if_better(report, install)
            records.append(
                {
                    "path": str(report.path),
                    **asdict(report.card),
                    "shipped_psnr": report.shipped_psnr,
                    "installed": installed,
                }
            )
            line = (
                f"{report.path}: {report.card.scores['psnr']} dB, shipped {report.shipped_psnr} dB"
            )
            click.echo(printable(line + ", installed" * installed), err=as_json)
    if as_json:
        options.print_json(records)


@click.command("train-detector")
@click.argument("images", nargs=-1, required=True, type=_FOLDER)
@_validation
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=10)
def train_detector(
    images: tuple[Path, ...], validation: Path, output: Path, minutes: float
) -> None:
    """Train the detector behind `auto`, and print its scores as JSON.

    Example: dctl train-detector clean/ --validation held-out/ -o detector.safetensors
    """
    from ..models.devices import tune_process
    from ..models.training import detector
    from ..models.training.corpus import load_folders
    from .progress import progress_bar

    tune_process(threads=1)  # its operations are too small to share
    photographs, held_out = load_folders(images), load_folders([validation])
    with progress_bar("Training", minutes) as advance:
        options.print_json(detector.train_detector(output, photographs, held_out, minutes, advance))


@click.command()
@options.as_json
def models(as_json: bool) -> None:
    """List the models in use: the home folder's own, or else the shipped ones.

    Example: dctl models --json
    """
    from ..models.model_file import find_model, load_model
    from ..models.training.recipes import RECIPES
    from .views import table

    own = options.load_home().models
    paths = [find_model(recipe.noise, recipe.channels, own) for recipe in RECIPES.values()]
    records = [
        {"model": m.label, "path": str(p), **asdict(m.card)}
        for p, m in zip(paths, map(load_model, paths), strict=True)
    ]
    if as_json:
        options.print_json(records)
        return
    rows = [
        [
            r["model"],
            "home" if Path(r["path"]).parent == own else "shipped",
            r["steps"],
            r["scores"].get("psnr"),
        ]
        for r in records
    ]
    click.echo("\n".join(table([["Model", "From", "Steps", "Validation dB"], *rows], "<<>>")))


COMMANDS = (train, train_detector, models)
