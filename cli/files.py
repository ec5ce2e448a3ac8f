"""The commands that make image files."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click

from ..config.engines import ENGINES
from ..config.errors import UsageError
from ..config.logs import printable
from ..config.noises import AUTO, NOISES
from ..config.output import FORMATS, format_name
from ..config.treatment import DIRECTIONS, LEVEL_SETTINGS, Treatment
from . import options


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(readable=False),
    help="The folder for results; or, with one input file, the result's name.",
)
@click.option(
    "--noise",
    type=options.NOISE_OR_CHAIN,
    default=AUTO,
    help=f"{', '.join(NOISES)}; or a chain, such as salt-pepper,poisson.",
)
@click.option("--engine", type=click.Choice(list(ENGINES)))
@click.option("--sigma", type=float, help="The level of awg noise, 0-255.  [default: estimated]")
@click.option("--level", type=float, help="The deviation of awg or poisson, in the file's units.")
@click.option("--gain", type=float, help="A known detector's units a photon. Implies poisson.")
@click.option("--read-noise", type=float, help="That detector's deviation in the dark.")
@click.option("--offset", type=float, help="That detector's value in the dark.")
@click.option("--direction", type=click.Choice(DIRECTIONS), help="Of stripes and streaks.")
@click.option("--strength", type=float, help="The share of noise to remove, 0-1.  [default: 1]")
@click.option(
    "--model",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file from `dctl train`, in place of the usual weights.",
)
@click.option(
    "--mask",
    type=click.Path(exists=True, path_type=Path),
    help="For inpaint, which it implies: a file, or a folder of them, white where missing.",
)
@click.option(
    "--reference",
    type=click.Path(exists=True, path_type=Path),
    help="A clean file, or a folder of them, to measure PSNR against.",
)
@click.option(
    "--format",
    type=options.FORMAT,
    help="auto, png, tiff, jpeg or webp.  [default: auto, which is lossless]",
)
@click.option("--quality", type=int, help="For jpeg and webp, 1-100.")
@click.option(
    "--strip-metadata/--keep-metadata", default=None, help="Leave out EXIF, XMP, IPTC and text."
)
@click.option(
    "--removed/--no-removed", default=None, help="Also write what was removed, as NAME.removed.tif."
)
@options.device
@options.as_json
def denoise(
    inputs: tuple[Path, ...],
    output: str,
    noise: str,
    mask: Path | None,
    reference: Path | None,
    device: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Denoise files or folders now, with no daemon. No file is overwritten.

    \b
    Example: dctl denoise scans/ -o cleaned/ --noise awg
             dctl denoise scan.tif -o cleaned.png
    """
    from ..models.denoiser import Denoiser
    from ..models.runtime.devices import tune_process
    from ..pipeline.batch import collect, denoise_files
    from ..pipeline.decode import Request
    from .progress import progress_bar
    from .result_view import result_line

    destination = _destination(inputs, output)
    changes = {key: value for key, value in given.items() if value is not None}
    home = options.load_home()
    if destination.name:
        changes |= _format_setting(destination.name, given["format"], home.settings.format)
    settings = home.settings.overridden(changes)
    encoding = settings.encoding()
    if mask:
        noise = Treatment(noise).masked().noise
    # A setting that is for another noise type is left out, but such an option is a mistake.
    insisted = {name: changes.get(name) for name in ("sigma", "model")}
    insisted |= {name: changes[name] for name in LEVEL_SETTINGS if name in changes}
    treatment = replace(settings.treatment(noise), **insisted)
    items = collect(inputs, destination.folder, reference, mask)
    items = [replace(item, result_name=destination.name) for item in items]

    tune_process(settings.threads)
    denoiser = Denoiser(device or settings.device, home.models)
    treatment = denoiser.library.resolve_treatment(treatment)
    template = Request(
        Path(), treatment, encoding, settings.max_megapixels, removed=settings.removed
    )
    reports = []
    with progress_bar("Denoising", len(items)) as advance:
        for report in denoise_files(denoiser, items, destination.folder, template, advance):
            reports.append(report)
            stream = sys.stdout
            if as_json or report.error:
                stream = sys.stderr
            print(result_line(report), file=stream, flush=True)
    if as_json:
        options.print_json([report.as_json() for report in reports])
    sys.exit(any(report.outcome is None for report in reports))


class _Destination(NamedTuple):
    folder: Path
    name: str | None  # of the one result, if the user gave a file's name


def _destination(inputs: tuple[Path, ...], output: str) -> _Destination:
    """`output` is a file if there is one input file, and it ends in an image's suffix."""
    from ..imaging.writing import IMAGE_SUFFIXES

    path = Path(output)
    has_one_input = len(inputs) == 1 and not inputs[0].is_dir()
    if has_one_input and output.lower().endswith(IMAGE_SUFFIXES) and not path.is_dir():
        return _Destination(path.parent, path.name)
    if path.exists() and not path.is_dir():
        raise UsageError(f"{output} is a file; give a folder for the results")
    return _Destination(path, None)


def _format_setting(name: str, option: str | None, setting: str) -> dict[str, str]:
    """The change to the settings that writes a file of this name."""
    from ..imaging.writing import SUFFIXES

    # Formats such as BMP cannot be asked for. `auto` keeps them where the input has them.
    needed = "auto"
    for each in FORMATS:
        if name.lower().endswith(SUFFIXES.get(each, ())):
            needed = each
    if option not in (None, "auto", needed):
        raise UsageError(f"{name} is no name for a file in the format {option}")
    if option is None and format_name(setting) == needed:
        return {}  # so that the quality in the settings still applies
    return {"format": needed}


@click.command()
@options.as_json
def demo(as_json: bool) -> None:
    """Drop generated noisy samples, with references, into the inbox.

    Example: dctl demo && dctl status --watch
    """
    from ..service.demo import drop_samples

    home = options.load_home()
    dropped = drop_samples(home)
    if as_json:
        options.print_json([{"input": str(path)} for path in dropped])
    else:
        click.echo(printable(f"Dropped {len(dropped)} samples into {home.roots['inbox']}."))
        click.echo(printable(f"While `dctl up` runs, results appear in {home.roots['outbox']}."))


COMMANDS = (denoise, demo)
