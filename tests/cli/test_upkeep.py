import json
import os
from pathlib import Path

import pytest
from helpers import put
from histories import invoke
from sites import A, B, after

from denoised.worker.jobs import attempt


def test_a_cancelled_file_goes_to_failed_and_a_retry_brings_it_back(site):
    put(site.path / "inbox/awg/a.xmp", b"notes")
    site.drop("inbox/awg/a.png", A)
    site.drop("inbox/stripe/b.png", B)
    assert json.loads(invoke("cancel", "--noise", "awg", "--json").stdout)["cancelled"] == [1]
    assert site.files("failed") == ["awg/a.png", "awg/a.png.txt", "awg/a.xmp"]
    assert (site.work()["id"], site.job(1)["state"]) == (2, "cancelled")
    assert invoke("retry", "--all").stdout == "Queued 0 jobs.\n"
    assert invoke("retry", "failed/awg/a.png").stdout == "Queued 1 job.\n"
    assert Path(site.work()["original"]).read_bytes() == A
    assert (site.files("failed"), "awg/a.xmp" in site.files("archive")) == ([], True)


def test_a_job_cancelled_while_it_runs_publishes_nothing(site, monkeypatch):
    site.drop("inbox/awg/a.png", A)
    after(monkeypatch, attempt, "plan_file", lambda: invoke("cancel", "1"))
    assert site.work()["state"] == "cancelled"
    assert (site.files("outbox"), (site.path / "failed/awg/a.png").read_bytes()) == ([], A)


def test_a_retry_uses_the_new_settings_and_replaces_no_newer_file(make_site):
    site = make_site("engine = 'mlp'")
    site.drop("inbox/camera/a.png", A)
    assert "mlp does not treat camera" in site.work()["error"]
    site = make_site()
    site.drop("inbox/camera/a.png", B)
    assert invoke("retry", "--since", "1h").exit_code == 0
    site.work()
    assert [Path(site.job(n)["original"]).read_bytes() for n in (1, 2)] == [A, B]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["retry", "1"], 1, "it is done, not failed"),
        (["cancel", "1"], 1, "it is done, not queued"),
        (["cancel", "9"], 2, "no job has"),
        (["cancel"], 2, "a filter or --all"),
        (["retry", "--state", "done"], 2, "failed or cancelled"),
        (["reprocess", "nowhere"], 2, "no folder nowhere"),
    ],
)
def test_what_cannot_be_done_is_explained(site, arguments, status, message):
    site.drop("inbox/awg/a.png", A)
    site.work()
    answer = invoke(*arguments)
    assert (answer.exit_code, message in answer.stderr) == (status, True)


def test_a_dry_run_lists_what_reprocess_then_queues(site):
    site.drop("inbox/awg/a.png", A)
    Path(site.work()["output"]).unlink()
    assert (
        f"result missing: {site.path}/archive/awg/a.png" in invoke("reprocess", "--dry-run").stdout
    )
    assert site.ledger.heads() == []
    assert json.loads(invoke("reprocess", "--json").stdout)["queued"] == 1
    invoke("cancel", "--all")
    assert (site.files("archive"), site.files("failed")) == (["awg/a.png"], [])
    invoke("reprocess")
    site.work()
    assert site.files("outbox") == ["awg/a.png"]


def test_verify_finds_damage_and_knows_replaced_and_collected_results(site, make_site):
    for name in "abc":
        site.drop(f"inbox/awg/{name}.png", A)
    site.work()
    site = make_site("strength = 0.5")
    invoke("reprocess")
    site.work()
    (site.path / "outbox/awg/a.png").unlink()
    assert invoke("verify").stdout.startswith("5 files intact, 1 result no longer in the outbox, 0")
    assert [invoke("verify", *flags).exit_code for flags in ((), ("--strict",))] == [0, 1]
    put(site.path / "archive/awg/a.png", A[:-1] + b"!")
    (site.path / "archive/awg/b.png").unlink()
    put(site.path / "outbox/awg/c.png", B)
    answer = invoke("verify", "--json")
    found = {
        (Path(d["path"]).name, d["kind"], d["status"])
        for d in json.loads(answer.stdout)["differences"]
    }
    assert found == {
        ("a.png", "original", "changed"),
        ("b.png", "original", "missing"),
        ("c.png", "result", "changed"),
    }
    assert answer.exit_code == 1


def test_the_history_moves_to_postgresql(site, make_site, postgres_url):
    site.drop(os.fsdecode(b"inbox/awg/\xff%25.png"), A)
    before = site.work()
    site = make_site(f"database_url = '{postgres_url}'")
    assert [invoke("import-history").exit_code for _ in range(2)] == [0, 2]
    assert (site.job(1), invoke("verify").stdout[:14]) == (before, "2 files intact")
    site.drop("inbox/awg/b.png", B)
    assert site.work()["id"] == 2


def test_a_damaged_database_is_reported(home):
    put(home.state / "denoised.db", b"text" * 1000)
    answer = invoke("verify")
    assert (answer.exit_code, "the database cannot be used" in answer.stderr) == (2, True)
