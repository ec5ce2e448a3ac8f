"""Paths that cannot be used, folders that overlap, and who may read the state folder."""

import os
import shlex
import stat
import subprocess
import sys

import pytest
from helpers import program
from histories import invoke

from denoised.config.errors import UsageError
from denoised.config.home import Home
from denoised.db.database import Database
from denoised.service.daemon_log import DaemonLog
from denoised.service.supervisor import only_daemon
from denoised.worker.broker import make_app

LAB = "[inboxes.lab]\npath = 'lab'\n"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (r"'D:\results'", "Windows or network path"),
        (r'"D:\results"', "Windows or network path"),
        ("'d:/results'", "Windows or network path"),
        (r"'\\nas\scans'", "Windows or network path"),
        ("'//nas/scans'", "Windows or network path"),
        ("'smb://nas/scans'", "Windows or network path"),
        ("'~nobody-of-this-name/in'", "user who is unknown here"),
        (f"'{'a' * 3000}'", "too long: each name"),
        (f"'{'folder/' * 700}'", "too long: it may have 4,095 bytes"),
        (r'"a\u0000b"', "zero byte"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("key", ["state_dir", "[inboxes.a]\npath", LAB + "output"])
def test_an_unusable_path_is_refused(make_home, key, path, message):
    with pytest.raises(UsageError, match=message):
        make_home(f"{key} = {path}")


def test_usual_paths_are_resolved(make_home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    home = make_home(f"[inboxes.a]\npath = '~/in'\noutput = '/{tmp_path}/12:30'")
    assert home.roots["inbox:a"] == tmp_path / "in"
    assert home.roots["outbox:a"] == tmp_path / "12:30"


@pytest.mark.parametrize(
    "command", ["status", "jobs", "show 1", "init", "verify", "models", "retry --all"]
)
@pytest.mark.parametrize("home", ["a" * 3000, "~nobody-of-this-name", r"D:\data"], ids=len)
def test_every_command_refuses_an_unusable_home(command, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*command.split(), "--home", home)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert result.stderr.startswith("Error: ") and len(result.stderr) < 300


def test_a_deep_home_works_with_a_shorter_state_dir(tmp_path, monkeypatch):
    deep = tmp_path.joinpath(*["d" * 99] * 30)
    assert "set state_dir to a shorter one" in invoke("--home", deep, "status").stderr
    monkeypatch.setenv("DENOISED_STATE_DIR", str(tmp_path / "state"))
    assert invoke("--home", deep, "status").stdout.startswith("Status   Stopped")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("outbox", "archive"),
        ("outbox", "archive/results"),
        ("archive", "outbox/originals"),
        ("failed", "archive"),
        ("superseded", "outbox"),
        ("masks", "references"),
        ("state", "outbox/state"),
        ("archive", "state/broker"),
        ("outbox/awg", "archive/awg"),
        ("outbox/awg", "inbox/awg"),
    ],
)
def test_a_harmful_link_is_refused(home, link, target):
    (home.path / link).parent.mkdir(exist_ok=True)
    (home.path / link).symlink_to(home.path / target)
    with pytest.raises(UsageError, match="overlap; move one of them"):
        Home(home.path)


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (LAB + "output = 'outbox'", "outbox"),
        (LAB + "output = 'outbox/lab'", "outbox/lab"),
        (LAB + "output = 'out'\n[inboxes.b]\npath = 'b'\noutput = 'out'", "out"),
        ("state_dir = 'disk'\n" + LAB + "output = 'disk/results'", "disk/results"),
    ],
)
def test_results_may_share_a_folder(make_home, text, output):
    home = make_home(text)
    assert home.roots["outbox:lab"] == home.path / output


@pytest.mark.parametrize(
    ("mounts", "refused"),
    [
        ({"outbox": "big disk", "archive": "big disk"}, True),
        ({"inbox": "big disk", "outbox": "big disk/a"}, True),
        ({"outbox": "big disk", "inbox/awg": "big disk/a"}, True),
        ({"outbox": "big disk/a", "archive": "big disk/b"}, False),
    ],
)
def test_bind_mounts_are_seen_through(home, tmp_path, mounts, refused):
    private_mounts = [program("unshare"), "--mount", "--map-root-user"]
    if subprocess.run([*private_mounts, "true"], capture_output=True).returncode:
        pytest.skip("this host allows no private mounts")
    commands = []
    for point, source in mounts.items():
        commands.append(["mkdir", "-p", tmp_path / source, home.path / point])
        commands.append(["mount", "--bind", tmp_path / source, home.path / point])
    commands.append([sys.executable, "-m", "denoised.cli", "jobs"])
    script = " && ".join(shlex.join(map(str, command)) for command in commands)
    run = subprocess.run([*private_mounts, "sh", "-c", script], capture_output=True, text=True)
    assert (run.returncode, "overlap" in run.stderr) == (2 * refused, refused), run.stderr


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def modes_in_use(home):
    """Of the state folder and all that a running daemon has in it."""
    database = Database(home)
    make_app(home)
    DaemonLog(home)
    with only_daemon(home):
        paths = [home.state, *home.state.rglob("*")]
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}
    database.close()
    assert {"denoised.db", "denoised.db-wal", "denoised.log", "broker"} <= modes.keys()
    return modes


def test_the_state_is_private(home, umask):
    assert set(modes_in_use(home).values()) == {0o700, 0o600}


def test_an_open_state_is_closed_but_its_folder_is_left_alone(home, umask):
    modes_in_use(home)
    subprocess.run(["chmod", "-R", "go+rX", home.state], check=True)
    modes = modes_in_use(home)
    assert (modes.pop("state"), set(modes.values())) == (0o755, {0o700, 0o600})


def test_a_group_that_may_write_to_the_state_shares_it_whatever_the_umask(home, umask):
    home.state.mkdir()
    home.state.chmod(0o2770)
    assert set(modes_in_use(home).values()) == {0o2770, 0o660}


def test_the_umask_of_the_systemd_units_shares_the_state(home, umask):
    umask(0o007)
    assert set(modes_in_use(home).values()) == {0o770, 0o660}
