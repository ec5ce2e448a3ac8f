"""`dctl doctor`: finds what is wrong with a set-up, and says how to mend it."""

import difflib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..config.errors import DenoisedError, ModelError, UsageError
from ..config.home import Home
from ..config.logs import without_passwords
from ..config.model_files import models_in_use
from ..config.settings import FILE_NAME, Settings
from ..scheduler.preflight import check_settings
from .findings import Check, Finding, Findings, Level, ok, problem, warning
from .folder_checks import check_disks, check_folders, check_watches
from .server_checks import check_broker, check_daemon, check_database

_NVIDIA_DRIVER = Path("/proc/driver/nvidia")


def examine(path: Path | None) -> Iterator[tuple[Check, Finding]]:
    """Each finding about the home folder at `path`. A check that finds a fault omits its `ok`."""
    try:
        home = Home(path)
    except (UsageError, OSError) as error:
        yield Check.SETTINGS, problem(str(error), "Mend this first; the rest depends on it.")
        return
    for check, (run, remedy) in _CHECKS.items():
        try:
            findings = list(run(home))
        except (DenoisedError, OSError) as error:
            findings = [problem(without_passwords(error), remedy)]
        faults = [finding for finding in findings if finding.level != Level.OK]
        for finding in faults or findings:
            yield check, finding


def _check_settings(home: Home) -> Findings:
    check_settings(home)
    path = home.path / FILE_NAME
    if path.exists():
        yield ok(str(path))
    elif misnamed := next(home.path.glob("*.toml*"), None):
        yield warning(f"{misnamed} is not read", f"Rename it to {FILE_NAME}.")
    else:
        yield ok("the defaults; `dctl init` writes a file")
    known = [f"DENOISED_{name.upper()}" for name in ("home", *Settings.model_fields)]
    for name in os.environ:
        if name.startswith("DENOISED_") and name.upper() not in known:
            (nearest,) = difflib.get_close_matches(name.upper(), known, n=1, cutoff=0)
            yield warning(f"the variable {name} is no setting", f"Did you mean {nearest}?")


def _check_models(home: Home) -> Findings:
    from ..models.runtime.model_file import load_model

    named = {inbox.handling.model for inbox in home.inboxes.values()}
    paths = list(models_in_use(home.models).values())
    paths += [path for path in named if path and path.exists()]
    yield ok(f"all {len(paths)} load")
    for path in paths:
        try:
            load_model(path)
        except ModelError as error:
            if path in named or path.parent == home.models:
                yield problem(str(error), "Copy it again, or stop using it.")
            else:
                yield problem(str(error), "Install denoised again.")


def _check_device(home: Home) -> Findings:
    import torch

    from ..models.runtime import devices

    is_auto = home.settings.device == "auto"
    gpus = devices.list_gpus()
    if is_auto and gpus and all(map(devices.gpu_fault, gpus)):
        text = f"the CPU is used, as the GPU cannot be: {devices.gpu_fault(gpus[0])}"
        yield warning(text, f'Set device = "cpu", or {devices.GPU_REMEDY}.')
        return
    device = devices.choose_device(home.settings.device)
    devices.tune_process(home.settings.threads)
    if device.type == "cuda":
        yield ok(f"{device}, {torch.cuda.get_device_name(device)}")
    elif is_auto and _NVIDIA_DRIVER.exists():
        text = f"an NVIDIA driver is loaded, but torch {torch.__version__} finds no GPU"
        yield warning(text, 'Install a CUDA build of torch, or set device = "cpu".')
    else:
        yield ok(f"cpu, threads: {torch.get_num_threads()}")


# Each with the remedy for an error that it raises.
_CHECKS: dict[Check, tuple[Callable[[Home], Findings], str]] = {
    Check.SETTINGS: (_check_settings, f"Correct it in {FILE_NAME}."),
    Check.FOLDERS: (check_folders, "Choose a home folder that this user may write to."),
    Check.DISK: (check_disks, "Mount the folder, and give this user access."),
    Check.DATABASE: (check_database, "Start the server, or correct database_url."),
    Check.BROKER: (check_broker, "Start Redis, or correct broker_url."),
    Check.MODELS: (_check_models, "Give this user access to the model files."),
    Check.DEVICE: (_check_device, "Change the device setting, or install a CUDA build of torch."),
    Check.WATCHES: (check_watches, "Give this user access to the inboxes."),
    Check.DAEMON: (check_daemon, "`dctl up` cannot start until this is mended."),
}
