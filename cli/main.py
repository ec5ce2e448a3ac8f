"""`dctl`. Commands import what they need when they run, so that the light ones start quickly."""

from pathlib import Path
from typing import Any

import click

from ..config.errors import DenoisedError, ModelError, UsageError
from ..config.logs import printable
from . import daemon, files, reports, training


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become exit statuses: 2 for usage or settings, otherwise 1."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (DenoisedError, OSError) as error:
            click.echo(f"Error: {printable(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError | ModelError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    help="The home folder.  [default: DENOISED_HOME, else ~/denoised]",
)
@click.version_option(package_name="denoised")
@click.pass_context
def dctl(context: click.Context, home: Path | None) -> None:
    """Drop an image in a folder, get it back denoised.

    \b
    Example:
      dctl up        # then, in another terminal:
      dctl demo && dctl status --watch
    """
    context.obj = home


for command in (*daemon.COMMANDS, *files.COMMANDS, *reports.COMMANDS, *training.COMMANDS):
    dctl.add_command(command)


def main() -> None:
    dctl(prog_name="dctl")
