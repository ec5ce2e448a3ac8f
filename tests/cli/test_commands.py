import json

import pytest
from click.testing import CliRunner
from helpers import encoded, files_in, picture, put, spoil

from denoised.cli.main import dctl


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(dctl, line.split(), catch_exceptions=False)


def test_denoise_takes_folders_scores_and_needs_no_home(run, tmp_path):
    clean = picture(3)
    put(tmp_path / "in/x/a.png", encoded(spoil(clean)))
    put(tmp_path / "in/x/a.jpg", encoded(spoil(clean), "JPEG", quality=95))
    put(tmp_path / "in/bad\x1b[2J.png", b"text")
    put(tmp_path / "clean/x/a.tif", encoded(clean, "TIFF"))
    for _ in range(2):  # the second run finds the first one's results, and adds none
        result = run("denoise in -o in/out --noise awg --reference clean --json")
        assert files_in(tmp_path / "in/out") == ["x/a-2.png", "x/a.png"]
    bad, *good = json.loads(result.stdout)
    assert (result.exit_code, bad["state"], bad["output"]) == (1, "failed", None)
    assert all(record["psnr"] > record["psnr_input"] + 5 for record in good)
    assert [record["details"]["file"] for record in good] == [{"jpeg_quality": 95}, None]
    assert "\x1b" not in result.stderr
    assert not (tmp_path / "home").exists()


def test_denoise_never_replaces_its_input(run, tmp_path):
    data = encoded(spoil(picture()))
    path = put(tmp_path / "a.png", data)
    result = run("denoise a.png -o . --sigma 20")
    assert (result.exit_code, path.read_bytes()) == (0, data)
    assert "a-2.png (awg, sigma 20.0" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoise a.png -o out --strength 3", "from 0 to 1"),
        ("denoise a.png -o out --quality 90", "jpeg or webp"),
        ("denoise a.png -o out --device cuda:99", "not available"),
        ("denoise none.png -o out", "does not exist"),
        ("worker --queues awg,grain", "unknown queue 'grain'"),
        ("jobs --since yesterday", "such as 30m"),
        ("show 7", "no job has"),
        ("train . --validation . -o out --model big", "unknown model"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(run, tmp_path, line, message):
    put(tmp_path / "a.png", encoded(picture()))
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_reports_work_on_a_new_home_with_the_daemon_down(run):
    assert "the daemon is not running" in run("status").stdout
    assert json.loads(run("status --json").stdout)["jobs"]["done"] == 0
    assert json.loads(run("jobs --since 2h --json").stdout) == []
    assert "pyramid-awg-grey@" in run("models").stdout


def test_a_second_demo_replaces_nothing(run, tmp_path):
    dropped = [
        record["input"] for _ in range(2) for record in json.loads(run("demo --json").stdout)
    ]
    assert (
        len(files_in(tmp_path / "home/inbox"))
        == len(files_in(tmp_path / "home/references"))
        == len(dropped)
    )
