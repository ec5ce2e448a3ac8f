"""Nothing that is written is more open than what it came from."""

import errno
import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import encoded, put, spoil
from histories import invoke
from sites import CLEAN, A, B, after

from denoised.models.denoiser import Denoiser
from denoised.storage import acl, disk
from denoised.storage.acl import Mode, Principal, Tag
from denoised.worker.jobs import attempt
from denoised.worker.upkeep.reprocess import Scope, Survey

# Two users and two groups, which need no names on this host.
ALICE = 4001
BOB = 4002
LAB = 5001
STAFF = 5002
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def shared():
    """A folder that other users can reach, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def make(path, bits, owner=-1, group=-1, data=None):
    """A folder, or with `data` a file."""
    if data is None:
        path.mkdir(parents=True, exist_ok=True)
    else:
        put(path, data)
    os.chown(path, owner, group)
    path.chmod(bits)
    return path


def may(user, groups, *command):
    """Asks the kernel, by running a command as that user."""
    run = subprocess.run(command, user=user, group=user, extra_groups=groups, capture_output=True)
    return run.returncode == 0


def grant_by_default(folder, principal):
    try:
        acl.write(folder, Mode(7, 5, 5), {principal: 7}, acl.DEFAULT)
    except (AttributeError, OSError):
        pytest.skip("needs a filesystem with POSIX ACLs")


def test_all_that_comes_of_private_files_is_private(make_site):
    site = make_site()
    folder = make(site.path / "inbox/awg/private", 0o700)
    make(site.path / "references/awg/private", 0o700)
    put(site.path / "references/awg/private/a.png", encoded(CLEAN))
    for name, data in {"a.xmp": b"notes", "a.png": A, "b.png": b"no image"}.items():
        make(folder / name, 0o600, data=data)
    site.drop(folder / "a.png")
    site.drop(folder / "b.png")
    site.work()
    site = make_site("format = 'tiff'")
    (stale,) = next(Survey(site.home, site.ledger, Scope(site.path / "archive")).batches())
    site.ledger.enqueue([stale.redo])
    site.work()
    for root in ("outbox", "archive", "failed", "superseded"):
        assert mode(site.path / root / "awg") == 0o755
        assert mode(site.path / root / "awg/private") == 0o700
        assert set(map(mode, (site.path / root / "awg/private").iterdir())) == {0o600}
    assert mode(site.path / "archive/references/awg/private") == 0o700


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "PPM", "JPEG", "WEBP"])
def test_a_result_is_private_before_its_first_byte(site, monkeypatch, format):
    modes = []
    outbox = site.path / "outbox/awg"
    after(monkeypatch, Denoiser, "apply", lambda: modes.extend(map(mode, outbox.iterdir())))
    site.drop(make(site.path / "inbox/awg/a", 0o600, data=encoded(spoil(CLEAN), format)))
    assert mode(Path(site.work()["output"])) == 0o600
    assert modes == [0o600]


def test_a_partial_file_that_was_taken_away_is_not_made_anew(site, monkeypatch):
    written = []
    site.drop(make(site.path / "inbox/awg/a.png", 0o600, data=A))
    after(monkeypatch, Denoiser, "apply", lambda: invoke("cancel", "1"))
    after(monkeypatch, attempt, "make_result", lambda: written.extend(site.files("outbox")))
    assert site.work()["state"] == "cancelled"
    assert written == []


def test_a_private_inbox_keeps_its_files_private_in_folders_that_are_open(make_site):
    site = make_site(
        "truncated_grace_seconds = 0\n[inboxes.lab]\npath = 'lab'\nnoise = 'awg'\noutput = 'clean'"
    )
    site.drop("inbox/awg/public.png", B)
    site.work()
    make(site.path / "lab", 0o700)
    put(site.path / "lab/a.xmp", b"notes")
    site.drop("lab/a.png", A)
    site.work()
    site.recheck()
    for name in ("clean/a.png", "archive/awg/a.png", "archive/awg/a.xmp"):
        assert mode(site.path / name) == 0o600
    assert mode(site.path / "clean") == 0o700
    assert mode(site.path / "outbox/awg/public.png") == 0o644
    assert site.files("lab") == []


def test_denoise_follows_files_and_the_folders_above_them(tmp_path):
    make(tmp_path / "in/secret.png", 0o600, data=A)
    put(tmp_path / "in/public.png", A)
    put(make(tmp_path / "in/private", 0o700) / "deep/a.png", A)
    put(tmp_path / "in/private/deep/a.xmp", b"notes")
    out = tmp_path / "out"
    invoke("denoise", tmp_path / "in", "-o", out, "--noise", "awg")
    invoke("denoise", tmp_path / "in/private/deep/a.png", "-o", out, "--noise", "awg")
    expected = {"secret.png": 0o600, "public.png": 0o644, "private": 0o700}
    expected |= {"a.png": 0o600, "a.xmp": 0o600}
    assert {path.name: mode(path) for path in out.iterdir()} == expected


@pytest.mark.parametrize(
    ("source", "umask", "result"),
    [(0o777, 0o022, 0o644), (0o644, 0o077, 0o600), (0o664, 0o002, 0o664), (0o604, 0o022, 0o600)],
)
def test_the_umask_narrows_and_never_widens(tmp_path, source, umask, result):
    like = make(tmp_path / "source", source, data=b"")
    os.umask(umask)
    disk.create(tmp_path / "new", like)
    assert mode(tmp_path / "new") == result


def test_a_folder_made_for_a_read_only_one_can_be_written_in(tmp_path):
    source = put(tmp_path / "in/dvd/a", b"")
    source.parent.chmod(0o555)
    disk.copy(source, tmp_path / "out/dvd/a")
    source.parent.chmod(0o755)
    assert mode(tmp_path / "out/dvd") == 0o755


@pytest.mark.parametrize("source", [0o600, 0o640, 0o644])
def test_a_share_that_refuses_chmod_and_chown_gets_the_mode_at_creation(
    tmp_path, monkeypatch, source
):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    like = make(tmp_path / "source", source, data=b"")
    for name in ("chmod", "chown"):
        monkeypatch.setattr(os, name, refuse)
    disk.copy(like, tmp_path / "out/new")
    assert mode(tmp_path / "out/new") == source


@as_root
@pytest.mark.parametrize("outbox_mode", [0o755, 0o2775])
def test_a_groups_file_is_not_shown_to_the_group_of_the_outbox(shared, outbox_mode):
    source = make(shared / "in/a", 0o640, ALICE, LAB, b"")
    target = make(shared / "out", outbox_mode, group=STAFF) / "a"
    disk.copy(source, target)
    assert may(ALICE, [], "cat", target)
    assert may(BOB, [LAB], "cat", target)
    assert not may(BOB, [STAFF], "cat", target)
    assert not may(BOB, [0], "cat", target)


@as_root
def test_a_user_who_cannot_pass_on_the_group_keeps_the_file_to_themselves(shared):
    source = make(shared / "in/a", 0o640, ALICE, LAB, b"")
    target = make(shared / "out", 0o2777, group=STAFF) / "a"
    program = (
        "import os, sys, pathlib; from denoised.storage import disk\n"
        f"os.setgroups([]); os.setgid({ALICE}); os.setuid({ALICE})\n"
        "disk.copy(*map(pathlib.Path, sys.argv[1:]))"
    )
    subprocess.run([sys.executable, "-c", program, source, target], check=True)
    assert mode(target) == 0o600


@as_root
@pytest.mark.parametrize("source_mode", [0o2770, 0o750, 0o755])
def test_a_shared_group_can_read_and_collect_results(shared, source_mode):
    source = put(make(shared / "in/trip", source_mode, ALICE, LAB) / "a", b"")
    source.chmod(0o644)
    target = make(shared / "out", 0o2775, group=LAB) / "trip/a"
    os.umask(0o007)
    disk.copy(source, target)
    assert not may(BOB, [STAFF], "cat", target)
    assert may(BOB, [LAB], "cat", target)
    assert may(BOB, [LAB], "rm", "-f", target)


@as_root
def test_a_default_acl_opens_public_files_and_no_private_one(shared):
    grant_by_default(make(shared / "out", 0o755), Principal(Tag.USER, BOB))
    disk.copy(make(shared / "in/private", 0o640, ALICE, LAB, b""), shared / "out/private")
    disk.copy(put(shared / "in/trip/public", b""), shared / "out/trip/public")
    assert not may(BOB, [], "cat", shared / "out/private")
    assert may(BOB, [LAB], "cat", shared / "out/private")
    assert not may(BOB, [], "test", "-w", shared / "out/trip/public")
    assert may(BOB, [], "rm", "-f", shared / "out/trip/public")


@as_root
def test_the_sources_acl_is_passed_on_and_its_mask_is_not_taken_for_the_groups_rights(shared):
    grant_by_default(make(shared / "in", 0o755), Principal(Tag.USER, BOB))
    source = make(shared / "in/a", 0o600, group=LAB, data=b"")
    acl.write(source, Mode(6, 0, 0), {Principal(Tag.USER, BOB): 4})
    disk.copy(source, shared / "out/a")
    assert may(BOB, [], "cat", shared / "out/a")
    assert not may(ALICE, [LAB], "cat", shared / "out/a")
