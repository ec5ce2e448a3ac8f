"""The commands that make image files."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..config.engines import ENGINES
from ..config.logs import printable
from ..config.noises import AUTO, NOISES
from ..config.output import FORMATS
from . import options


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for results.",
)
@click.option("--noise", type=click.Choice(NOISES), default=AUTO)
@click.option("--engine", type=click.Choice(list(ENGINES)))
@click.option("--sigma", type=float, help="The level of awg noise, 0-255.  [default: estimated]")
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
    type=click.Choice(FORMATS),
    help="The results' format.  [default: auto, which is lossless]",
)
@click.option("--quality", type=int, help="For jpeg and webp, 1-100.")
@click.option(
    "--strip-metadata/--keep-metadata", default=None, help="Leave out EXIF, XMP, IPTC and text."
)
@options.device
@options.as_json
def denoise(
    inputs: tuple[Path, ...],
    folder: Path,
    noise: str,
    sigma: float | None,
    model: Path | None,
    mask: Path | None,
    reference: Path | None,
    device: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Denoise files or folders now, with no daemon. No file is overwritten.

    Example: dctl denoise scans/ -o cleaned/ --noise awg
    """
    home = options.load_home()
    settings = home.settings.overridden(
        {key: value for key, value in given.items() if value is not None}
    )
    treatment = replace(settings.treatment(noise), sigma=sigma, model=model)
    treatment, encoding = treatment.masked() if mask else treatment, settings.encoding()

    from ..models.denoiser import Denoiser
    from ..models.runtime.devices import tune_process
    from ..pipeline.batch import collect, denoise_files
    from ..pipeline.decode import Request
    from .progress import progress_bar
    from .result_view import result_line

    items = collect(inputs, folder, reference, mask)
    tune_process(settings.threads)
    denoiser = Denoiser(device or settings.device, home.models)
    template = Request(
        Path(), denoiser.library.resolve_treatment(treatment), encoding, settings.max_megapixels
    )
    records = []
    with progress_bar("Denoising", len(items)) as advance:
        for record in denoise_files(denoiser, items, folder, template, advance):
            records.append(record)
            print(
                result_line(record),
                file=sys.stderr if as_json or record["error"] else sys.stdout,
                flush=True,
            )
    if as_json:
        options.print_json(records)
    sys.exit(any(record["error"] for record in records))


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
