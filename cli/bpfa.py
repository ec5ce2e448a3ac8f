"""`dctl bpfa`: the parts of the `bpfa` engine that a folder or `dctl denoise` does not reach."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.logs import printable
from . import options

if TYPE_CHECKING:
    from ..pipeline.dictionary_tasks import Setup

_EXISTING = click.Path(exists=True, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)

_patch = click.option("--patch", type=int, help="A patch's side.  [default: 8 or 9 for grey]")
_seed = click.option("--seed", default=0, help="The same seed gives the same result.")
_picture = click.option("--picture", type=_NEW_FILE, help="Draw the atoms here, most used first.")


def _output(what: str) -> Callable[[Any], Any]:
    text = f"{what} A name that is taken gains -2, -3, ..."
    return click.option("-o", "--output", required=True, type=_NEW_FILE, help=text)


def _model_options(
    atoms: int = 192, prior: str = "dirichlet", inference: str = "gibbs"
) -> Callable[[Any], Any]:
    """The fields of `Options`, which checks them, and where and how to run."""
    decorators = (
        click.option("--atoms", default=atoms, help="The most atoms to use."),
        click.option("--prior", default=prior, metavar="beta|dirichlet|probit"),
        click.option("--inference", default=inference, metavar="gibbs|variational"),
        click.option("--effort", default=1.0, help="Multiplies the sweeps, and so the time."),
        _seed,
        options.device,
        options.as_json,
    )

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


@contextmanager
def _setup(title: str, *, seed: int, device: str | None = None, **model: Any) -> Iterator["Setup"]:
    from ..models.bpfa import Options
    from ..models.runtime.devices import tune_process
    from ..pipeline.dictionary_tasks import Setup
    from .progress import progress_bar

    settings = options.load_home().settings
    tune_process(settings.threads)
    with progress_bar(title, 1) as advance:
        device = device or settings.device
        yield Setup(Options(**model), seed, device, settings.max_megapixels, advance)


def _report(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        options.print_json(record)
        return
    for name, value in record.items():
        if value is not None:
            shown = f"{value:.4g}" if isinstance(value, float) else value
            click.echo(printable(f"{name.replace('_', ' ')}: {shown}"))


@click.group()
def bpfa() -> None:
    """Learn sparse dictionaries, and restore, recover and classify with them.

    Example: dctl bpfa restore noisy.png -o clean.png --picture atoms.png
    """


@bpfa.command()
@click.argument("image", type=_FILE)
@_output("The result, in a lossless format.")
@click.option("--mask", type=_FILE, help="White where samples are missing. NaN is missing too.")
@click.option("--sigma", type=float, help="The noise level, 0-255.  [default: inferred]")
@click.option(
    "--noise-model",
    "noise",
    default="auto",
    metavar="auto|uniform|channel|brightness|local",
    help="What shares a noise level.",
)
@click.option("--dictionary", type=_FILE, help="Start from these atoms.")
@click.option("--uncertainty", type=_NEW_FILE, help="Write each sample's deviation to this TIFF.")
@_picture
@_patch
@_model_options()
def restore(
    image: Path,
    output: Path,
    mask: Path | None,
    sigma: float | None,
    dictionary: Path | None,
    uncertainty: Path | None,
    picture: Path | None,
    patch: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Denoise and inpaint one image, with every choice of the model open.

    Example: dctl bpfa restore noisy.png -o clean.png --uncertainty deviation.tif
    """
    from ..pipeline.dictionary_restore import Choices, restore_file

    choices = Choices(
        mask=mask,
        sigma=sigma,
        dictionary=dictionary,
        patch=patch,
        uncertainty=uncertainty,
        picture=picture,
    )
    with _setup("Restoring", **given) as setup:
        record = restore_file(setup, image, output, choices)
    _report(asdict(record), as_json)


@bpfa.command()
@click.argument("inputs", nargs=-1, required=True, type=_EXISTING)
@_output("The dictionary, a safetensors file.")
@click.option("--from", "start", type=_FILE, help="A dictionary to go on from.")
@click.option("--grey", is_flag=True, help="Turn colour images to grey.")
@_picture
@_patch
@_model_options()
def learn(
    inputs: tuple[Path, ...],
    output: Path,
    start: Path | None,
    grey: bool,
    picture: Path | None,
    patch: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn a dictionary from files or folders, a batch at a time.

    Example: dctl bpfa learn photos/ --grey -o photos.safetensors --picture atoms.png
    """
    from ..pipeline import dictionary_tasks as tasks

    with _setup("Learning", **given) as setup:
        record = tasks.learn(
            setup, inputs, output, start=start, grey=grey, patch=patch, picture=picture
        )
    _report(asdict(record), as_json)


@bpfa.command()
@click.argument("image", type=_FILE)
@_output("The measurements, a safetensors file.")
@click.option("--rate", default=0.3, help="Measurements per sample, up to 1.")
@_patch
@_seed
@options.as_json
def measure(
    image: Path, output: Path, rate: float, patch: int | None, seed: int, as_json: bool
) -> None:
    """Simulate a compressive camera: random projections of an image's blocks.

    Example: dctl bpfa measure scene.png --rate 0.3 -o scene.safetensors
    """
    from ..pipeline import dictionary_tasks as tasks

    with _setup("Measuring", seed=seed) as setup:
        record = tasks.measure(setup, image, output, rate, patch)
    _report(asdict(record), as_json)


@bpfa.command()
@click.argument("measurements", type=_FILE)
@_output("The image: PNG or TIFF.")
@click.option(
    "--dictionary",
    default="online",
    metavar="online|dct|FILE",
    help="`online` learns one from the measurements.",
)
@click.option("--noisy", is_flag=True, help="Denoise too, and don't match the measurements.")
@click.option("--reference", type=_FILE, help="The true image, to measure the error against.")
@_picture
@_model_options(inference="variational")
def recover(
    measurements: Path,
    output: Path,
    dictionary: str,
    noisy: bool,
    reference: Path | None,
    picture: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Recover an image from compressive measurements.

    Example: dctl bpfa recover scene.safetensors --dictionary dct -o scene.png
    """
    from ..pipeline import dictionary_tasks as tasks

    with _setup("Recovering", **given) as setup:
        record = tasks.recover(
            setup,
            measurements,
            output,
            dictionary=dictionary,
            noisy=noisy,
            reference=reference,
            picture=picture,
        )
    _report(asdict(record), as_json)


@bpfa.command()
@click.argument("examples", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("inputs", nargs=-1, required=True, type=_EXISTING)
@click.option("--size", default=16, type=click.IntRange(2, 64), help="Shrink images to this side.")
@click.option("--grey", is_flag=True, help="Turn colour images to grey.")
@_model_options(atoms=64, prior="beta")
def classify(
    examples: Path, inputs: tuple[Path, ...], size: int, grey: bool, as_json: bool, **given: Any
) -> None:
    """Sort small images into the classes of EXAMPLES, which has a subfolder for each.

    Example: dctl bpfa classify digits/ unknown/ --size 8
    """
    from ..pipeline import dictionary_tasks as tasks

    with _setup("Classifying", **given) as setup:
        found = tasks.classify(setup, examples, inputs, size, grey)
    records = [
        {"input": str(each.path), "class": each.name, "probability": each.probability}
        for each in found
    ]
    if as_json:
        options.print_json(records)
        return
    for record in records:
        click.echo(printable(f"{record['input']}: {record['class']} ({record['probability']:.0%})"))


COMMANDS = (bpfa,)
