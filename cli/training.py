"""The commands that make, list and install models."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.errors import UsageError
from ..config.logs import printable
from ..config.model_files import models_in_use
from . import options

if TYPE_CHECKING:
    from ..models.training.course import Report

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
_SIZE = click.IntRange(1, 8192)


@click.command()
@click.argument("images", nargs=-1, required=True, type=_FOLDER)
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=_NEW_FOLDER,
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
@click.option(
    "--validation", type=_FOLDER, help="Other clean images, to score on.  [default: a tenth]"
)
@click.option("--noisy", type=_FOLDER, help="Noisy images of the same names, to learn real noise.")
@click.option("--from-scratch", is_flag=True, help="Do not start from the shipped weights.")
@click.option(
    "--install",
    type=_NEW_FOLDER,
    help="Copy here each model that beats the one it would replace, and loses at no noise level.",
)
@click.option("--pack", type=_NEW_FOLDER, help="Zip the models here, in files of under 16 MiB.")
@click.option("--paper", is_flag=True, help="mlp: the full-size tanh network of Burger et al.")
@click.option("--patch", type=_SIZE, help="mlp: the side of an input patch.")
@click.option("--output-patch", "output", type=_SIZE, help="mlp: the side of an output patch.")
@click.option("--layer", "layers", type=_SIZE, multiple=True, help="mlp: one hidden layer's units.")
@click.option("--stride", type=_SIZE, help="mlp: the step between patches.")
@click.option(
    "--rate",
    type=click.FloatRange(0, min_open=True),
    default=1,
    help="Times the usual learning rate. With less, a short run forgets less.",
)
@click.option("--threads", type=click.IntRange(1), help="[default: one a core]")
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--graph/--no-graph", default=True, help="On a GPU, replay steps as a CUDA graph.")
@options.as_json
def train(
    images: tuple[Path, ...],
    folder: Path,
    names: tuple[str, ...],
    minutes: float,
    validation: Path | None,
    noisy: Path | None,
    from_scratch: bool,
    install: Path | None,
    pack: Path | None,
    rate: float,
    threads: int | None,
    device: str,
    graph: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Train models on folders of clean images, with noise made on the fly or from --noisy.

    Example: dctl train clean/ --model pyramid-awg-grey --minutes 20 -o runs/
    """
    from ..models.engines.mlp import PAPER
    from ..models.runtime.devices import choose_device, tune_process
    from ..models.training import course
    from .progress import progress_bar

    tune_process(threads)
    sizes = {name: size for name, size in given.items() if size}
    if given["paper"]:
        sizes = PAPER | sizes
    wanted = course.Course(
        names=names,
        images=images,
        validation=validation,
        folder=folder,
        minutes=minutes,
        device=choose_device(device),
        from_scratch=from_scratch,
        noisy=noisy,
        sizes=sizes,
        install=install,
        rate=rate,
        replay=graph,
    )
    paths = []
    records = []
    with progress_bar("Training", minutes) as advance:
        for report in course.train_course(wanted, advance):
            installed = install is not None and course.install_if_better(report, install)
            paths.append(report.path)
            records.append(_record(report, installed))
            click.echo(printable(_summary(report, installed)), err=as_json)
            if pack:  # after each model, so that a run that is cut short still has them
                course.pack(paths, pack)
    if as_json:
        options.print_json(records)


def _record(report: "Report", installed: bool) -> dict[str, Any]:
    return {
        "path": str(report.path),
        **asdict(report.card),
        "psnr_to_beat": report.rival["psnr"] if report.rival else None,
        "scores_to_beat": report.rival,
        "installed": installed,
    }


def _summary(report: "Report", installed: bool) -> str:
    from ..models.training.validation import LEVELS

    scores = report.card.scores
    line = f"{report.path}: {scores['psnr']} dB"
    if report.rival:
        line += f", to beat {report.rival['psnr']} dB"
        gains = [f"{scores[name] - report.rival[name]:+.2f}" for name in LEVELS if name in scores]
        if gains:
            line += f" ({', '.join(gains)} from faint to severe noise)"
    if installed:
        line += ", installed"
    return line


@click.command("train-detector")
@click.argument("images", nargs=-1, required=True, type=_FOLDER)
@click.option("--validation", required=True, type=_FOLDER, help="Other clean images, to score on.")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=10)
def train_detector(
    images: tuple[Path, ...], validation: Path, output: Path, minutes: float
) -> None:
    """Train the detector behind `auto`, and print its scores as JSON.

    Example: dctl train-detector clean/ --validation held-out/ -o detector.safetensors
    """
    from ..models.runtime.devices import tune_process
    from ..models.training import detector
    from ..models.training.folders import load_folders
    from .progress import progress_bar

    tune_process(threads=1)  # its operations are too small to share
    photographs = load_folders(images)
    held_out = load_folders([validation])
    with progress_bar("Training", minutes) as advance:
        options.print_json(detector.train_detector(output, photographs, held_out, minutes, advance))


@click.group(invoke_without_command=True)
@options.as_json
@click.pass_context
def models(context: click.Context, as_json: bool) -> None:
    """List the models in use: the home folder's own, or else the shipped ones.

    Example: dctl models --json
    """
    if context.invoked_subcommand:
        return
    from ..models.runtime.model_file import load_model
    from .views import table

    own = options.load_home().models
    found = {path: load_model(path) for path in models_in_use(own).values()}
    if as_json:
        records = [
            {"model": model.label, "path": str(path), **asdict(model.card)}
            for path, model in found.items()
        ]
        options.print_json(records)
        return
    rows = []
    for path, model in found.items():
        origin = "home" if path.parent == own else "shipped"
        rows.append([model.label, origin, model.card.scores.get("psnr")])
    click.echo("\n".join(table([["Model", "From", "Validation dB"], *rows], "<<>")))


@models.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def install(file: Path) -> None:
    """Select a model for every inbox, in place of the shipped one of its kind.

    Example: dctl models install runs/pyramid-awg-grey.safetensors
    """
    from ..models.runtime.model_file import install_model

    click.echo(printable(f"Installed {install_model(file, options.load_home().models)}."))


@models.command()
@click.argument("name")
def reset(name: str) -> None:
    """Select the shipped model again. The installed file is kept, in models/earlier.

    Example: dctl models reset pyramid-awg-grey
    """
    from ..models.runtime.model_file import keep_copy

    own = options.load_home().models
    path = models_in_use(own).get(name.partition("@")[0])
    if path is None or path.parent != own:
        raise UsageError(f"no model named {name!r} is installed in {own}")
    click.echo(printable(f"The installed file is now {keep_copy(path)}."))
    path.unlink()


COMMANDS = (train, train_detector, models)
