"""`dctl`. Commands import what they need when they run, so that the light ones start quickly."""

import copy
from pathlib import Path
from typing import Any

import click

from ..config.errors import DenoisedError, ModelError, UsageError
from ..config.logs import printable
from . import bpfa, daemon, files, reports, setup, training, upkeep

_SECTIONS = {
    "Denoise": (*daemon.WHOLE, *files.COMMANDS),
    "See what happened": reports.COMMANDS,
    "Set up and put right": (*setup.COMMANDS, *upkeep.COMMANDS),
    "Run one part of a cluster": daemon.PARTS,
    "Models": (*training.COMMANDS, *bpfa.COMMANDS),
}
_SUMMARY_LIMIT = 200  # characters: more than any command's first sentence has
_EXIT_FAILURE = 1
_EXIT_USAGE = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become exit statuses: 2 for usage or settings, otherwise 1."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (DenoisedError, OSError) as error:
            click.echo(f"Error: {printable(error)}", err=True)
            if isinstance(error, UsageError | ModelError):
                ctx.exit(_EXIT_USAGE)
            ctx.exit(_EXIT_FAILURE)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By purpose, and with each first sentence whole."""
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            rows = [
                (f"{command.name:{width}}", command.get_short_help_str(_SUMMARY_LIMIT))
                for command in commands
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


def _choose_home(context: click.Context, _: click.Parameter, home: Path | None) -> None:
    context.obj = home or context.obj


_home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_choose_home,
    expose_value=False,
    help="The home folder.  [default: DENOISED_HOME, else ~/denoised]",
)


def _with_home(command: click.Command) -> click.Command:
    """A copy of `command` in which it, and every command below it, also takes `--home`."""
    extended = copy.copy(command)
    extended.params = list(command.params)
    if isinstance(extended, click.Group):
        extended.commands = {name: _with_home(below) for name, below in extended.commands.items()}
    return _home_option(extended)


@click.group(
    cls=_Commands,
    commands=[_with_home(command) for section in _SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@_home_option
@click.version_option(package_name="denoised")
def dctl() -> None:
    """Drop an image in a folder, get it back denoised.

    \b
    Example:
      dctl up        # then, in another terminal:
      dctl demo && dctl status --watch
    """


def main() -> None:
    dctl(prog_name="dctl")
