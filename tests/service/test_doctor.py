import json
import shutil
from types import SimpleNamespace

import psutil
import pytest
from helpers import encoded, picture, put, spoil
from histories import invoke, run_files

from denoised.service import doctor, folder_checks
from denoised.storage.roots import MARKER


@pytest.fixture(autouse=True)
def _plain_machine(monkeypatch, tmp_path):
    """The findings must not depend on this machine's disk or GPU, nor each test load each model."""
    monkeypatch.setattr(folder_checks, "_LOW_BYTES", 0)
    monkeypatch.setattr(doctor, "_NVIDIA_DRIVER", tmp_path / "no-driver")
    every = doctor.models_in_use
    monkeypatch.setattr(
        doctor,
        "models_in_use",
        lambda own: {name: p for name, p in every(own).items() if name == "pyramid-awg-grey"},
    )


def troubles():
    """The exit status, and everything said about each check that is not ok."""
    result = invoke("doctor", "--json")
    found = [record for record in json.loads(result.stdout) if record["level"] != "ok"]
    assert all(record["remedy"] for record in found)
    said = {record["check"]: "" for record in found}
    for record in found:
        said[record["check"]] += f"{record['text']} {record['remedy']} "
    return result.exit_code, said


def test_a_new_home_is_sound():
    result = invoke("doctor")
    assert result.exit_code == 0
    lines = [line.split() for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert {(level, check) for level, check, *_ in lines} == {("ok", c) for c in doctor._CHECKS}


@pytest.mark.parametrize(
    ("name", "content", "status", "check", "words"),
    [
        ("denoised.toml", "strenght = 1", 1, "settings", "did you mean strength"),
        ("denoised.toml.txt", "strength = 1", 0, "settings", "Rename it"),
        ("denoised.toml", "[inboxes.a]\npath = 'gone'", 1, "folders", "gone does not exist"),
        ("denoised.toml", "after_job = ['./gone']", 1, "settings", "not a program"),
        (f"archive/{MARKER}", "", 0, "database", "would redo all"),
        ("outbox", "a file", 1, "folders", "is not a folder"),
        ("inbox/salt_pepper/a.png", "", 0, "folders", "into salt-pepper"),
        ("denoised.toml", "device = 'cuda:99'", 1, "device", "not available"),
        ("denoised.toml", "broker_url = 'amqp://x'", 1, "broker", "must start with redis"),
        ("models/pyramid-awg-grey.safetensors", "junk", 1, "models", "Copy it again"),
    ],
)
def test_each_fault_is_named_under_its_own_check(tmp_path, name, content, status, check, words):
    put(tmp_path / "home" / name, content.encode())
    exit_code, said = troubles()
    assert (exit_code, list(said)) == (status, [check]) and words in said[check]


def test_limits_shares_and_variables_are_warned_of(home, monkeypatch, tmp_path):
    share = SimpleNamespace(mountpoint=str(home.roots["inbox"]), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [share])
    monkeypatch.setattr(folder_checks, "_WATCH_LIMIT", put(tmp_path / "limit", b"10\n"))
    monkeypatch.setattr(folder_checks, "_FULL_BYTES", 0)
    monkeypatch.setattr(folder_checks, "_LOW_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    monkeypatch.setenv("DENOISED_DATABASE", "secret")
    status, said = troubles()
    assert status == 0 and "Make room" in said["disk"]
    assert "network share" in said["watches"] and "max_user_watches" in said["watches"]
    assert "DENOISED_DATABASE_URL?" in said["settings"] and "secret" not in said["settings"]
    share.mountpoint = str(home.path)
    assert "SQLite can be corrupted" in troubles()[1]["database"]


def test_an_unmounted_share_is_a_problem(home, ledger, denoiser):
    run_files(home, ledger, denoiser, {"awg/a.png": encoded(spoil(picture()))})
    assert troubles() == (0, {})
    (home.roots["archive"] / MARKER).unlink()
    status, said = troubles()
    assert status == 1 and "mount the share" in said["folders"]


def test_servers_are_reached_and_their_passwords_never_shown(
    make_home, redis_server, postgres_url, monkeypatch, tmp_path
):
    make_home(f"broker_url = '{redis_server.url}'\ndatabase_url = '{postgres_url}'")
    assert troubles() == (0, {})
    redis_server.client.config_set("requirepass", "right")
    monkeypatch.setenv("DENOISED_BROKER_URL", redis_server.url.replace("//", "//:hunter2@"))
    monkeypatch.setenv("DENOISED_DATABASE_URL", f"postgresql://a:hunter2@/b?host={tmp_path}")
    status, said = troubles()
    assert (status, list(said)) == (1, ["database", "broker"]) and "hunter2" not in str(said)
