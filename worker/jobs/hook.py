"""The user's `after_job` command. Whatever it does, the job has already ended."""

import logging
import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ...config.home import Home
from ...db.records import Job

_SHOWN_BYTES = 500  # from the end of its error output: enough for the last line or two
_KILL_SECONDS = 1  # a process that hangs on a share cannot die, and is left behind
log = logging.getLogger(__name__)


def run_hook(home: Home, job: Job, paths: Sequence[Path]) -> None:
    """The paths are absolute, so no file's name can pass for an option."""
    command = [*(home.settings.after_job or ()), *map(str, paths)]
    facts = {"DENOISED_JOB_ID": str(job.id), "DENOISED_JOB_STATE": job.state}
    try:
        problem = _run(command, home, {**os.environ, **facts})
    except (OSError, ValueError) as error:
        problem = f"could not be run: {error}"
    if problem:
        log.warning("after_job %s", problem)


def _run(command: list[str], home: Home, environment: dict[str, str]) -> str | None:
    """What went wrong, if anything did."""
    seconds = home.settings.after_job_seconds
    # A file, since a pipe would keep us waiting for whatever the command left running.
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            cwd=home.path,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            _kill_family(process)
            return f"was stopped after {seconds:g} s"
        if status == 0:
            return None
        length = errors.seek(0, os.SEEK_END)
        errors.seek(max(0, length - _SHOWN_BYTES))
        message = errors.read(_SHOWN_BYTES).decode(errors="replace").strip()
    return f"ended with status {status}: {message}"


def _kill_family(process: "subprocess.Popen[bytes]") -> None:
    parent = psutil.Process(process.pid)
    for each in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            each.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_KILL_SECONDS)
