"""`dctl`. Commands import what they need when they run, so that the light ones start quickly."""

from pathlib import Path
from typing import Any

import click

from ..config.errors import DenoisedError, ModelError, UsageError
from ..config.logs import printable
from . import bpfa, daemon, files, reports, setup, training, upkeep

_SECTIONS = {
    "Denoise": (*daemon.COMMANDS[:1], *files.COMMANDS),
    "See what happened": reports.COMMANDS,
    "Set up and put right": (*setup.COMMANDS, *upkeep.COMMANDS),
    "Run one part of a cluster": daemon.COMMANDS[1:],
    "Models": (*training.COMMANDS, *bpfa.COMMANDS),
}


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By purpose, and with each first sentence whole."""
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands]
                )


def _choose_home(context: click.Context, _: click.Parameter, home: Path | None) -> None:
    context.obj = home or context.obj


_home = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_choose_home,
    expose_value=False,
    help="The home folder.  [default: DENOISED_HOME, else ~/denoised]",
)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@_home
@click.version_option(package_name="denoised")
def dctl() -> None:
    """Drop an image in a folder, get it back denoised.

    \b
    Example:
      dctl up        # then, in another terminal:
      dctl demo && dctl status --watch
    """


for section in _SECTIONS.values():
    for command in section:
        dctl.add_command(_home(command))  # `--home` may also come after the command


def main() -> None:
    dctl(prog_name="dctl")
