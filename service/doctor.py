"""`dctl doctor`: finds what is wrong with a set-up, and says how to mend it."""

import difflib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from kombu.exceptions import KombuError
from redis import RedisError

from ..config.errors import DenoisedError, ModelError, UnavailableError, UsageError
from ..config.home import Home, Place
from ..config.logs import without_passwords
from ..config.model_files import models_in_use
from ..config.noises import NOISES
from ..config.settings import FILE_NAME, Settings
from ..db.catalogue import Catalogue
from ..db.database import Database
from ..db.history import list_jobs
from ..db.summary import summarise
from ..scheduler.metrics import check_metrics
from ..scheduler.preflight import check_settings
from ..storage.mounts import is_on_network, mount_of
from ..storage.roots import MARKER, Roots
from ..worker.broker import make_app

OK, WARNING, PROBLEM = "ok", "warning", "problem"

_FULL_BYTES, _LOW_BYTES = 100e6, 2e9  # one large scan; a morning's work
_WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_NVIDIA_DRIVER = Path("/proc/driver/nvidia")


@dataclass(frozen=True)
class Finding:
    """A problem stops some work. With a warning, work goes on, but perhaps not as meant."""

    level: str
    text: str
    remedy: str | None = None


Findings = Iterator[Finding]


def examine(path: Path | None) -> Iterator[tuple[str, Finding]]:
    """Each finding about the home folder at `path`, with the name of its check."""
    try:
        home = Home(path)
    except (UsageError, OSError) as error:
        yield "settings", Finding(PROBLEM, str(error), "Mend this first; the rest depends on it.")
        return
    for name, (check, remedy) in _CHECKS.items():
        try:
            findings = list(check(home))
        except (DenoisedError, OSError) as error:
            findings = [Finding(PROBLEM, without_passwords(error), remedy)]
        troubles = [finding for finding in findings if finding.level != OK]
        yield from ((name, finding) for finding in troubles or findings)


def _settings(home: Home) -> Findings:
    check_settings(home)
    path = home.path / FILE_NAME
    yield Finding(OK, str(path) if path.exists() else "the defaults; `dctl init` writes a file")
    if not path.exists() and (near := next(home.path.glob("*[.]toml*"), None)):
        yield Finding(WARNING, f"{near} is not read", f"Rename it to {FILE_NAME}.")
    known = [f"DENOISED_{name.upper()}" for name in ("home", *Settings.model_fields)]
    for name in os.environ:
        if name.startswith("DENOISED_") and name.upper() not in known:
            nearest = difflib.get_close_matches(name.upper(), known, 1, cutoff=0)[0]
            yield Finding(WARNING, f"the variable {name} is no setting", f"Did you mean {nearest}?")


def _folders(home: Home) -> Findings:
    home.create()
    yield Finding(OK, f"all can be used; drop images into {home.roots['inbox']}")
    for root, folder in {**home.roots, "state": home.state}.items():
        inbox = home.inboxes.get(root)
        needs = os.R_OK | os.X_OK | (0 if inbox and inbox.keep else os.W_OK)
        if inbox and not folder.exists():
            yield Finding(PROBLEM, f"{folder} does not exist", "Mount or create it.")
        elif not (there := _nearest(folder)).is_dir():
            yield Finding(PROBLEM, f"{there} is not a folder", "Move that file away.")
        elif not os.access(there, needs):
            remedy = "Give this user access" + ", or set keep = true if it is read-only" * bool(
                inbox
            )
            yield Finding(PROBLEM, f"this user cannot read and write {there}", f"{remedy}.")
    yield from _markers(home)
    yield from _misspelt_folders(home.roots["inbox"])


def _misspelt_folders(inbox: Path) -> Findings:
    for folder in filter(Path.is_dir, inbox.iterdir()):
        near = difflib.get_close_matches(folder.name.lower(), NOISES, 1, cutoff=0.85)
        if near and folder.name not in NOISES:
            text = f"{folder} names no noise type, so its files are treated as auto"
            yield Finding(WARNING, text, f"Drop them into {near[0]} if you meant that.")


def _disks(home: Home) -> Findings:
    written = (path for root, path in home.roots.items() if root not in home.inboxes)
    folders = {folder.stat().st_dev: folder for folder in map(_nearest, (*written, home.state))}
    for folder in folders.values():
        free = shutil.disk_usage(folder).free
        text = f"{free / 1e9:,.1f} GB free on {mount_of(folder)[0]}"
        if free >= _LOW_BYTES:
            yield Finding(OK, text)
        else:
            remedy = "Make room: a lossless result can be ten times the size of its JPEG."
            yield Finding(PROBLEM if free < _FULL_BYTES else WARNING, text, remedy)


def _database(home: Home) -> Findings:
    embedded = home.settings.database_url is None
    if embedded and is_on_network(home.state):
        text = f"{home.state} is on a network share, where SQLite can be corrupted"
        yield Finding(PROBLEM, text, "Set state_dir to a local disk, or use PostgreSQL.")
        return
    with closing(Database(home)) as database:
        with database.writing() as connection:
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
            yield Finding(OK, f"{connection.dialect.name} {version}")
        unused = not list_jobs(home, database, limit=1)
    if unused and (home.roots["archive"] / MARKER).exists():
        text = "it has no jobs, but the archive has been used: reprocessing would redo all of it"
        remedy = "Check state_dir." if embedded else "Run `dctl import-history` before `dctl up`."
        yield Finding(WARNING, text, remedy)


def _markers(home: Home) -> Findings:
    with _open_database(home) as database:
        if database is None:
            return
        roots = Roots(home, Catalogue(database))
        for root in home.roots:
            try:
                roots.mounted(Place(root))
            except UnavailableError as error:
                yield Finding(PROBLEM, str(error), "Jobs wait until then; none is lost.")


def _broker(home: Home) -> Findings:
    try:
        with make_app(home).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except (KombuError, RedisError) as error:
        raise UnavailableError(f"the broker is not available: {error}") from error
    yield Finding(OK, "Redis answers" if home.settings.broker_url else "embedded")


def _models(home: Home) -> Findings:
    from ..models.runtime.model_file import load_model

    chosen = {inbox.handling.model for inbox in home.inboxes.values()}
    paths = [
        *models_in_use(home.models).values(),
        *(path for path in chosen if path and path.exists()),
    ]
    yield Finding(OK, f"all {len(paths)} load")
    for path in paths:
        try:
            load_model(path)
        except ModelError as error:
            own = path in chosen or path.parent == home.models
            remedy = "Copy it again, or stop using it." if own else "Install denoised again."
            yield Finding(PROBLEM, str(error), remedy)


def _device(home: Home) -> Findings:
    import torch

    from ..models.runtime.devices import choose_device, tune_process

    device = choose_device(home.settings.device)
    tune_process(home.settings.threads)
    if device.type == "cuda":
        yield Finding(OK, f"{device}, {torch.cuda.get_device_name(device)}")
    elif home.settings.device == "auto" and _NVIDIA_DRIVER.exists():
        text = f"an NVIDIA driver is loaded, but torch {torch.__version__} finds no GPU"
        yield Finding(WARNING, text, 'Install a CUDA build of torch, or set device = "cpu".')
    else:
        yield Finding(OK, f"cpu, threads: {torch.get_num_threads()}")


def _watches(home: Home) -> Findings:
    watched = [inbox.path for inbox in home.inboxes.values() if not inbox.handling.poll]
    for folder in filter(is_on_network, watched):
        text = f"{folder} is on a network share, so other hosts' files wait for the next scan"
        yield Finding(WARNING, text, "Set poll = true for it.")
    needed = sum(1 for folder in watched for _ in os.walk(folder))
    limit = int(_WATCH_LIMIT.read_text()) if _WATCH_LIMIT.exists() else None
    text = f"{needed:,} folders to watch" + (f", of at most {limit:,}" if limit else "")
    if limit and needed > limit / 2:  # the user's other programs count against it too
        remedy = f"Run `sysctl fs.inotify.max_user_watches={4 * needed}`, or set poll = true."
        yield Finding(WARNING, text, remedy)
    else:
        yield Finding(OK, text)


def _daemon(home: Home) -> Findings:
    with _open_database(home) as database:
        if database is None:
            return
        summary = summarise(home, database)
    if not summary["parts"]:
        check_metrics(home)
        yield Finding(OK, "not running; `dctl up` starts it")
        return
    yield Finding(OK, "running")
    for problem in summary["problems"]:
        yield Finding(WARNING, problem, f"See the log in {home.logs}, or that part's own.")


def _open_database(home: Home) -> AbstractContextManager[Database | None]:
    """None where it cannot be opened, which its own check explains."""
    try:
        return closing(Database(home))
    except (DenoisedError, OSError):
        return nullcontext()


def _nearest(path: Path) -> Path:
    """Folders for products are made with the first one."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


# Each with the remedy for an error that it raises.
_CHECKS: dict[str, tuple[Callable[[Home], Findings], str]] = {
    "settings": (_settings, f"Correct it in {FILE_NAME}."),
    "folders": (_folders, "Choose a home folder that this user may write to."),
    "disk": (_disks, "Mount the folder, and give this user access."),
    "database": (_database, "Start the server, or correct database_url."),
    "broker": (_broker, "Start Redis, or correct broker_url."),
    "models": (_models, "Give this user access to the model files."),
    "device": (_device, "Change the device setting, or install a CUDA build of torch."),
    "watches": (_watches, "Give this user access to the inboxes."),
    "daemon": (_daemon, "`dctl up` cannot start until this is mended."),
}
