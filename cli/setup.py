"""The commands that set an installation up and check it."""

import sys
from dataclasses import asdict

import click

from ..config.logs import printable
from . import options


@click.command()
@click.option("--print", "only_print", is_flag=True, help="Print the file, and write nothing.")
@options.as_json
def init(only_print: bool, as_json: bool) -> None:
    """Make the home folder and a commented settings file.

    Example: dctl --home /data/denoised init
    """
    from ..config.template import settings_template, write_template

    if only_print:
        click.echo(settings_template(), nl=False)
        return
    home = options.load_home()
    home.create()
    path = write_template(home.path)
    if as_json:
        options.print_json({"home": str(home.path), "settings": str(path)})
    else:
        click.echo(printable(f"Wrote {path}. Edit it, then check it with `dctl doctor`."))


@click.command()
@options.as_json
@click.pass_context
def doctor(context: click.Context, as_json: bool) -> None:
    """Check the set-up, with a remedy for each problem.

    It checks settings, folders, disk space, database, broker, models, device and watch limits.
    The exit status is 1 if it finds a problem; warnings leave it 0.

    Example: dctl doctor
    """
    from ..service.doctor import examine
    from ..service.findings import Level
    from .views import finding_lines

    findings = []
    for check, finding in examine(context.obj):
        findings.append((check, finding))
        if not as_json:
            click.echo("\n".join(finding_lines(check, finding)))
    if as_json:
        options.print_json([{"check": check, **asdict(finding)} for check, finding in findings])
    if any(finding.level == Level.PROBLEM for _, finding in findings):
        sys.exit(1)


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete dctl's words.

    Example: eval "$(dctl completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "dctl", "_DCTL_COMPLETE", f"{shell}_source")


COMMANDS = (init, doctor, completion)
