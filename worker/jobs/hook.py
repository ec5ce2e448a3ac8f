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

_SHOWN_BYTES = 500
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
    seconds = home.settings.after_job_seconds
    # A file, since a pipe would keep us waiting for whatever the command left running.
    with tempfile.TemporaryFile() as errors:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, cwd=home.path, env=environment, stdin=quiet, stdout=quiet, stderr=errors
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            _kill_family(process)
            return f"was stopped after {seconds:g} s"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _SHOWN_BYTES))
        said = errors.read(_SHOWN_BYTES).decode(errors="replace").strip()
    return f"ended with status {status}: {said}" if status else None


def _kill_family(process: "subprocess.Popen[bytes]") -> None:
    parent = psutil.Process(process.pid)
    for each in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            each.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
