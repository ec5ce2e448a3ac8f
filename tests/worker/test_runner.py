"""A job's life, with real files, the real ledger and real models, and no broker between."""

import errno
import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest
from helpers import encoded, files_in, picture, put, spoil
from sites import CLEAN, A, B, PowerCut, after, throw

from denoised.config.errors import UnavailableError
from denoised.db.database import Database
from denoised.db.history import show_job
from denoised.db.ledger import Ledger
from denoised.db.summary import summarise
from denoised.models.denoiser import Denoiser
from denoised.storage import disk
from denoised.storage.roots import MARKER
from denoised.worker.filing.archiving import Archiver
from denoised.worker.filing.publishing import Publisher
from denoised.worker.jobs import attempt
from denoised.worker.jobs import runner as runner_module
from denoised.worker.jobs.attempt import MOST_CRASHES


def test_a_job_ends_with_its_result_its_original_and_its_record(site):
    put(site.path / "references/awg/x/a.tif", encoded(CLEAN, "TIFF"))
    put(site.path / "inbox/awg/x/a.xmp", b"notes")
    site.drop("inbox/awg/x/a.png", A)
    job = site.work()
    assert site.files("outbox") == ["awg/x/a.png", "awg/x/a.xmp"]
    assert site.files("archive") == ["awg/x/a.png", "awg/x/a.xmp", "references/awg/x/a.tif"]
    assert site.files("inbox") == site.files("references") == []
    assert Path(job["original"]).read_bytes() == A
    assert (job["state"], job["psnr_kind"], job["peak"], job["device"]) == (
        "done",
        "measured",
        255,
        "cpu",
    )
    assert job["psnr"] > job["psnr_input"] + 5
    assert job["sigma"] == pytest.approx(25, rel=0.15)
    assert job["model"].startswith("pyramid-awg-grey@")
    assert job["output_sha256"] == disk.sha256(Path(job["output"]))
    assert job["input_sha256"] == disk.sha256(Path(job["original"]))
    assert len(job["attempts"]) == 1


def test_a_reference_of_the_wrong_size_is_reported_and_not_used(site):
    put(site.path / "references/awg/a.png", encoded(CLEAN[:32]))
    site.drop("inbox/awg/a.png", A)
    job = site.work()
    assert (job["state"], job["psnr_kind"] == "measured") == ("done", False)
    assert "64x32x1" in job["details"]["warning"]


def test_another_image_of_the_same_name_is_numbered_and_the_same_one_is_not(make_site):
    site = make_site("truncated_grace_seconds = 0")
    for data in (A, B, A):
        site.drop("inbox/awg/a.png", data)
        assert site.work()["state"] == "done"
    site.recheck()
    assert site.files("outbox") == site.files("archive") == ["awg/a-2.png", "awg/a.png"]
    assert (site.path / "archive/awg/a-2.png").read_bytes() == B
    assert site.files("inbox") == []


def test_a_result_that_a_user_edited_is_never_replaced(site):
    site.drop("inbox/awg/a.png", A)
    edited = put(Path(site.work()["output"]), b"retouched")
    site.drop("inbox/awg/a.png", A)
    assert site.work()["output"].endswith("a-2.png")
    assert edited.read_bytes() == b"retouched"


def test_a_result_from_other_settings_is_superseded(make_site):
    for settings in ("", "strength = 0.5"):
        site = make_site(settings)
        site.drop("inbox/awg/a.png", A)
        site.work()
    assert site.files("outbox") == site.files("superseded") == ["awg/a.png"]


@pytest.mark.parametrize("folder", ["outbox", "archive"])
def test_a_file_that_takes_the_chosen_name_is_not_replaced(site, monkeypatch, folder):
    theirs = site.path / folder / "awg/a.png"
    after(monkeypatch, Ledger, "record", lambda: put(theirs, b"theirs"))
    site.drop("inbox/awg/a.png", A)
    assert (site.work() or site.work())["state"] == "done"
    assert (theirs.read_bytes(), site.files(folder)) == (b"theirs", ["awg/a-2.png", "awg/a.png"])


@pytest.mark.parametrize("name", ["x" * 251 + ".png", os.fsdecode(b"\xff\n'<b>.png")])
def test_awkward_names_work(site, name):
    for data in (A, B, b"text"):
        site.drop(f"inbox/awg/{name}", data)
        site.work()
    assert [len(site.files(folder)) for folder in ("inbox", "outbox", "archive", "failed")] == [
        0,
        2,
        2,
        2,
    ]


def test_what_is_no_image_fails_with_its_cause_and_the_rest_carry_on(site):
    site.drop("inbox/awg/a.png", b"Dear all")
    site.drop("inbox/awg/a.png.txt", b"my notes")
    site.drop("inbox/awg/b.png", B)
    assert site.work()["state"] == "done"
    failed = site.path / "failed/awg"
    assert (failed / "a.png").read_bytes() == b"Dear all"
    assert "Cause: the file is not an image" in (failed / "a.png.txt").read_text()
    assert (failed / "a.png-2.txt").read_bytes() == b"my notes"


def test_half_a_file_waits_for_the_rest(site):
    path = site.drop("inbox/awg/a.png", A[:900])
    job = site.work()
    assert (job["state"], site.files("outbox"), path.exists()) == ("queued", [], True)
    assert site.ledger.heads() == []
    site.drop("inbox/awg/a.png", A)
    assert len(site.ledger.heads()) == 1
    assert (site.work()["id"], site.files("outbox")) == (job["id"], ["awg/a.png"])


def test_half_a_file_fails_after_its_grace(make_site):
    site = make_site("truncated_grace_seconds = 0")
    site.drop("inbox/awg/a.png", A[:900])
    assert "truncated" in site.work()["error"]
    assert site.files("failed") == ["awg/a.png", "awg/a.png.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.parametrize("name", ["a.png", "a.xmp"])
def test_a_file_or_sidecar_still_open_for_writing_waits(site, name):
    with site.drop("inbox/awg/a.png", A).with_name(name).open("ab"):
        assert "open for writing" in site.work()["error"]
    assert site.work()["state"] == "done"


def test_a_file_rewritten_while_it_is_denoised_is_done_as_its_new_version(site, monkeypatch):
    path = site.drop("inbox/awg/a.png", A)
    after(monkeypatch, attempt, "make_result", lambda: put(path, B))
    assert (site.work()["state"], site.files("outbox")) == ("queued", [])
    assert Path(site.work()["original"]).read_bytes() == B


def test_a_file_rewritten_after_its_result_is_recorded_stays_for_a_job_of_its_own(
    site, monkeypatch
):
    path = site.drop("inbox/awg/a.png", A)
    after(monkeypatch, Ledger, "record", lambda: put(path, B))
    assert site.work()["original"] is None
    site.drop("inbox/awg/a.png")
    assert Path(site.work()["original"]).read_bytes() == B


@pytest.mark.parametrize("earlier_drops", [0, 1])
def test_an_original_that_grows_after_it_was_archived_is_taken_again(make_site, earlier_drops):
    site = make_site("truncated_grace_seconds = 0")
    for _ in range(earlier_drops):
        site.drop("inbox/awg/a.png", A)
        site.work()
    with site.drop("inbox/awg/a.png", A).open("ab") as writer:
        site.work()
        writer.write(b"more")
    site.recheck()
    assert (site.path / "inbox/awg/a.png").read_bytes() == A + b"more"


def test_a_file_taken_back_cancels_its_job(site):
    site.drop("inbox/awg/a.png", A).unlink()
    assert site.work()["state"] == "cancelled"


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (attempt, "make_result"),
        (Ledger, "record"),
        (Publisher, "publish"),
        (disk, "move"),
        (disk, "move_or_copy"),
        (Archiver, "archive"),
    ],
)
def test_a_power_cut_after_any_step_loses_and_doubles_nothing(site, monkeypatch, owner, step):
    site.drop("inbox/awg/a.png", A)
    after(monkeypatch, owner, step, throw(PowerCut()))
    with pytest.raises(PowerCut):
        site.work()
    site.ledger.expire(worker="w")
    site.work()
    job = show_job(site.home, site.ledger.database, "1")
    assert (job["state"], Path(job["original"]).read_bytes()) == ("done", A)
    assert site.files("outbox") == site.files("archive") == ["awg/a.png"]
    assert site.files("inbox") == []


def test_a_full_disk_never_fails_a_good_file(site, monkeypatch):
    site.drop("inbox/awg/a.png", A)
    for _ in range(MOST_CRASHES + 1):
        after(monkeypatch, attempt, "make_result", throw(OSError(errno.ENOSPC, "No space left")))
        assert "No space left" in site.work()["error"]
        assert site.files("outbox") == []
    assert site.work()["state"] == "done"


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "PPM"])
def test_a_write_that_the_system_cuts_short_is_no_fault_of_the_file(site, monkeypatch, format):
    write = attempt.make_result
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_with_little_room(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            return write(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(attempt, "make_result", write_with_little_room)
    site.drop(f"inbox/awg/a.{format.lower()}", encoded(spoil(picture()), format))
    assert site.work()["attempts"][0]["outcome"].startswith("waiting")
    assert site.files("outbox") == site.files("archive") == []


def test_a_share_that_refuses_dates_and_modes_still_takes_copies(site, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "chmod", refuse)
    put(site.path / "inbox/awg/a.xmp", b"notes")
    site.drop("inbox/awg/a.png", A)
    assert site.work()["error"] is None
    assert site.files("outbox") == ["awg/a.png", "awg/a.xmp"]


def test_a_name_that_the_outbox_cannot_have_fails_and_does_not_wait_for_ever(site, monkeypatch):
    site.drop("inbox/awg/12:30.png", A)
    for _ in range(MOST_CRASHES):
        after(monkeypatch, Publisher, "partial", throw(OSError(errno.EINVAL, "Invalid argument")))
        site.work()
    assert site.work()["state"] == "failed"


def test_a_name_used_again_and_again_does_not_have_its_earlier_files_read(site, monkeypatch):
    site.drop("inbox/awg/a.png", A)
    site.work()
    read = []
    sha256 = disk.sha256
    monkeypatch.setattr(disk, "sha256", lambda path: read.append(path.name) or sha256(path))
    site.drop("inbox/awg/a.png", B)
    assert site.work()["output"].endswith("a-2.png")
    assert "a.png" not in read


def test_a_job_that_keeps_crashing_fails(site, monkeypatch):
    site.drop("inbox/awg/a.png", A)
    for _ in range(MOST_CRASHES):
        after(monkeypatch, attempt, "plan_file", throw(MemoryError()))
        assert site.work()["state"] == "queued"
    assert "3 times: MemoryError" in site.work()["error"]
    assert (site.path / "failed/awg/a.png").read_bytes() == A


def test_an_unmounted_archive_pauses_work_and_a_deleted_outbox_does_not(site):
    site.drop("inbox/awg/a.png", A)
    site.work()
    shutil.rmtree(site.path / "outbox")
    (site.path / "archive").rename(site.path / "share")
    (site.path / "archive").mkdir()
    site.drop("inbox/awg/b.png", B)
    assert MARKER in site.work()["error"]
    (site.path / "share").rename(site.path / "archive")
    assert site.work()["state"] == "done"


def test_across_filesystems_the_dropped_file_goes_only_after_a_quiet_period(make_site, tmp_path):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second filesystem")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as share:
        site = make_site(
            f"truncated_grace_seconds = 0\n[inboxes.far]\npath = '{share}'\nnoise = 'awg'"
        )
        quiet = site.drop(f"{share}/a.png", A)
        changing = site.drop(f"{share}/b.png", A)
        site.work()
        site.drop(quiet)
        assert (site.ledger.heads(), site.files("archive")) == ([], ["awg/a.png", "awg/b.png"])
        time.sleep(0.02)  # so that the file's times move
        put(changing, B)
        site.recheck()
        assert files_in(Path(share)) == ["b.png"]


def test_an_inbox_that_keeps_is_never_changed_and_never_redone(make_site):
    site = make_site(
        "[inboxes.old]\npath = 'old'\nnoise = 'awg'\nkeep = true\noutput = 'new'\nformat = 'tiff'"
    )
    site.drop("old/a.png", A)
    site.drop("old/b.png", b"text")
    site.work()
    site.drop("old/a.png")
    site.drop("old/b.png")
    assert site.ledger.heads() == []
    assert [site.files(folder) for folder in ("old", "new", "archive")] == [
        ["a.png", "b.png"],
        ["a.tif"],
        [],
    ]


def test_auto_joins_the_queue_of_what_it_finds(site):
    site.drop("inbox/a.png", encoded(spoil(picture(), "salt-pepper")))
    site.runner(["auto"]).run(1)
    assert site.ledger.heads() == [(1, 1, "salt-pepper")]
    assert site.work(["salt-pepper"])["noise"] == "salt-pepper"
    assert site.files("outbox") == ["auto/a.png"]


def test_a_stalled_copy_into_space_set_aside_waits(site):
    whole = encoded(spoil(picture(1, 256)), "TIFF")
    site.drop("inbox/awg/a.tif", whole[:32768].ljust(len(whole), b"\0"))
    assert "not been written yet" in site.work()["error"]
    black_below = spoil(picture(1, 256))
    black_below[128:] = 0
    site.drop("inbox/awg/a.tif", encoded(black_below, "TIFF"))
    assert site.work()["state"] == "done"


def test_each_image_keeps_its_own_latest_sidecar(site):
    for data, notes in ((A, b"first"), (A, b"corrected"), (B, b"other")):
        put(site.path / "inbox/awg/a.xmp", notes)
        site.drop("inbox/awg/a.png", data)
        site.work()
    for folder in ("outbox", "archive"):
        found = [
            (site.path / folder / "awg" / name).read_bytes()
            for name in ("a.xmp.old", "a.xmp", "a-2.xmp")
        ]
        assert found == [b"first", b"corrected", b"other"]


def test_a_sidecar_shared_with_a_raw_file_goes_with_both(site):
    put(site.path / "inbox/awg/a.xmp", b"notes")
    site.drop("inbox/awg/a.png", A)
    site.drop("inbox/awg/a.NEF", encoded(CLEAN, "TIFF"))
    site.work()
    assert "awg/a.xmp" in set(site.files("archive")) & set(site.files("failed"))
    assert site.files("inbox") == []


def test_a_result_removed_before_it_was_published_is_made_again(site, monkeypatch):
    after(monkeypatch, Ledger, "record", lambda: shutil.rmtree(site.path / "outbox/awg"))
    site.drop("inbox/awg/a.png", A)
    assert Path((site.work() or site.work())["output"]).is_file()


def test_a_file_that_not_even_failed_can_take_ends_where_it_is(site):
    put(site.path / "failed/awg/scan", b"a file where a folder is needed")
    path = site.drop("inbox/awg/scan/a.png", b"no image")
    states = [site.work()["state"] for _ in range(MOST_CRASHES + 2)]
    assert (states[-1], path.read_bytes()) == ("failed", b"no image")


@pytest.mark.parametrize(("owner", "step"), [(Ledger, "refuse"), (disk, "move_or_copy")])
def test_a_power_cut_on_the_way_to_failed_keeps_the_cause(site, monkeypatch, owner, step):
    site.drop("inbox/awg/a.png", b"Dear all")
    after(monkeypatch, owner, step, throw(PowerCut()))
    with pytest.raises(PowerCut):
        site.work()
    site.ledger.expire(worker="w")
    job = site.work()
    assert (job["state"], "not an image" in job["error"]) == ("failed", True)
    assert site.files("failed") == ["awg/a.png", "awg/a.png.txt"]


def test_a_job_waits_for_an_inbox_that_is_unmounted(make_site):
    site = make_site("[inboxes.lab]\npath = 'lab'\nnoise = 'awg'")
    site.drop("lab/a.png", A)
    (site.path / "lab").rename(site.path / "away")
    (site.path / "lab").mkdir()
    os.utime(site.path / "lab", (0, 0))  # a mount point is older than what was mounted on it
    for _ in range(5):
        job = site.work()
    assert ("mount the share" in job["error"], len(job["attempts"])) == (True, 2)
    (site.path / "away").rename(site.path / "lab")
    assert site.work()["state"] == "done"


def test_a_job_let_go_while_the_database_is_away_returns_with_it(site, monkeypatch):
    away = throw(UnavailableError("the database is not available"))
    runner = site.runner()
    site.drop("inbox/awg/a.png", A)
    with monkeypatch.context() as outage:
        after(
            monkeypatch,
            attempt,
            "make_result",
            lambda: outage.setattr(Database, "writing", lambda _, **__: away()),
        )
        runner.run(1)
    assert site.job(1)["state"] == "running"
    runner.keep_leases()
    assert (site.work()["state"], site.files("outbox")) == ("done", ["awg/a.png"])


def test_work_is_abandoned_only_once_its_lease_is_lost(site, monkeypatch):
    abandoned = []
    runner = site.runner(abandon=lambda: abandoned.append(site.job(1)["state"]))

    def lose_the_lease():
        runner.keep_leases()
        site.ledger.expire(worker="w")
        runner.keep_leases()

    site.drop("inbox/awg/a.png", A)
    after(monkeypatch, Denoiser, "apply", lose_the_lease)
    runner.run(1)
    assert (abandoned, site.files("outbox")) == (["queued"], [])


def test_bpfa_jobs_keep_to_their_own_queue_and_follow_the_settings(make_site):
    make_site().drop("inbox/awg/a.png", A)
    site = make_site("engine = 'bpfa'")
    site.drop("inbox/awg/b.png", B)
    site.work()
    assert site.ledger.heads() == [(1, 1, "bpfa"), (2, 0, "bpfa")]
    assert summarise(site.home, site.ledger.database)["unserved_queues"] == ["bpfa"]
    site = make_site()
    site.ledger.dissolve_engine_queues(keep=site.home.engine_queues)
    assert site.work()["engine"] == "pyramid"


def test_after_job_gets_its_paths_as_they_are(make_site):
    script = 'printf "%s|" "$DENOISED_JOB_STATE" "$@" >> calls; exit 3'
    site = make_site(f"after_job = ['sh', '-c', '{script}', 'sh']")
    site.drop("inbox/awg/$(a) b.png", A)
    site.drop("inbox/awg/c.png", b"text")
    site.work()
    good = site.job(1)
    bad = site.job(2)
    expected = ["done", good["original"], good["output"], "failed", bad["original"], ""]
    assert ((site.path / "calls").read_text().split("|"), good["state"]) == (expected, "done")


def test_an_after_job_that_hangs_is_stopped(make_site, caplog):
    site = make_site("after_job = ['sh', '-c', 'sleep 600']\nafter_job_seconds = 0.05")
    site.drop("inbox/awg/a.png", A)
    assert (site.work()["state"], "was stopped" in caplog.text) == ("done", True)


def test_a_worker_that_no_message_reaches_reports_the_stall(site, monkeypatch):
    runner = site.runner()
    site.drop("inbox/awg/a.png", A)
    monkeypatch.setattr(runner_module, "_STALL_SECONDS", 0)
    assert "none reaches it" in runner.stall()
    monkeypatch.setattr(runner_module, "_STALL_SECONDS", 600)
    runner.run(1)
    assert runner.stall() is None
