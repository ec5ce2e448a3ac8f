"""Results that need a look, in every command that shows them."""

import json
from pathlib import Path

import pytest
from histories import invoke
from sites import A, B

from denoised.pipeline import stages

REASON = "it has <lines> that may be stripes"


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, make_site, monkeypatch):
    """Job 1 needs a look, and job 2 does not."""
    if request.param == "postgresql":
        monkeypatch.setenv("DENOISED_DATABASE_URL", request.getfixturevalue("postgres_url"))
    site = make_site()
    site.drop("inbox/awg/doubtful.png", A)
    work(site, [REASON])
    site.drop("inbox/awg/sure.png", B)
    work(site, [])
    return site


def work(site, reasons):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "reasons_for_review", lambda *_: reasons)
        site.work()


def to_review():
    status = json.loads(invoke("status", "--json").stdout)
    ids = [job["id"] for job in json.loads(invoke("jobs", "--review", "--json").stdout)]
    assert [result["id"] for result in status["review"]] == ids
    assert status["to_review"] == len(ids)
    return ids


def test_every_view_gives_the_reason_and_it_is_no_problem_of_the_daemon(site, tmp_path):
    assert to_review() == [1]
    assert "Review   1 result to look at" in invoke("status").stdout
    for command in (["status"], ["jobs", "--review"], ["show", 1]):
        assert REASON in invoke(*command).stdout
    problems = json.loads(invoke("status", "--json").stdout)["problems"]
    assert problems == ["the daemon is not running; start it with `dctl up`"]
    invoke("report", "-o", tmp_path / "report.html", "--review")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b>1</b> to review" in page and "sure.png" not in page
    assert page.count("it has &lt;lines&gt;") == 2  # beside its picture, and in the list


@pytest.mark.parametrize("old", ["superseded", "collected", "identical"])
def test_only_the_newest_result_of_an_original_is_in_review(site, make_site, old):
    if old == "collected":
        Path(site.job(1)["output"]).unlink()
    if old == "superseded":
        site = make_site("strength = 0.5")
    for reasons, ids in (([REASON], [3]), ([], [])):
        invoke("reprocess", "--force", "archive/awg/doubtful.png")
        work(site, reasons)
        assert to_review() == ids
