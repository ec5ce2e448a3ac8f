"""`dctl up` while its settings are edited and its database is deleted."""

import sys

import psutil
from helpers import put, wait_until
from sites import A, B

from denoised.db.summary import read_status


def test_restarted_parts_keep_the_settings_and_a_deleted_database_stops_all(
    home, ledger, monkeypatch, tmp_path
):
    def finish(name, data):
        put(home.roots["inbox"] / "awg" / name, data)
        wait_until((home.roots["archive"] / "awg" / name).exists)

    def kill_idle_child():
        family = daemon.children(recursive=True)
        (child,) = (each for each in family if "spawn_main" in " ".join(each.cmdline()))
        wait_until(lambda: child.status() == psutil.STATUS_SLEEPING and not child.cpu_percent(0.3))
        child.kill()

    def parts():
        return {part.name for part in read_status(home, ledger.database).parts}

    monkeypatch.setenv("CELERY_BROKER_URL", f"redis+socket://{tmp_path}/absent.sock")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", f"redis+socket://{tmp_path}/absent.sock")
    daemon = psutil.Popen([sys.executable, "-m", "denoised.cli", "up"])
    try:
        finish("a.png", A)
        (home.path / "denoised.toml").write_text("formt = 'jpeg'")
        kill_idle_child()
        finish("b.png", B)

        first = parts()
        for part in daemon.children():
            part.kill()
        finish("c.png", A)
        wait_until(lambda: len(parts() - first) == 3)
        problems = read_status(home, ledger.database).problems
        assert problems == ["denoised.toml has changed; restart the daemon to use it"]

        (home.state / "denoised.db").unlink()
        assert daemon.wait(60) == 2
        assert "was deleted or replaced" in (home.logs / "denoised.log").read_text()
    finally:
        if daemon.poll() is None:
            daemon.kill()
