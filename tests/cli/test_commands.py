import json
import os
import re
from dataclasses import replace

import pytest
import tifffile
from click.testing import CliRunner
from helpers import encoded, files_in, picture, put, spoil
from PIL import Image

from denoised.cli.main import dctl
from denoised.cli.result_view import result_line
from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.pipeline.batch import collect, denoise_files
from denoised.pipeline.decode import Request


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
        ("denoise a.png -o one.png --format tiff", "no name for a file in the format tiff"),
        ("denoise . -o a.png", "a.png is a file"),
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


@pytest.mark.parametrize("has_attributes", [True, False])
def test_denoise_never_takes_its_own_results_for_inputs(run, tmp_path, monkeypatch, has_attributes):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)

    def inputs_of(arguments):
        records = json.loads(run(f"denoise {arguments} -o s --noise awg --json").stdout)
        return [record["input"] for record in records]

    put(tmp_path / "s/a.png", encoded(spoil(picture())))
    put(tmp_path / "s/x/b.jpg", encoded(spoil(picture()), "JPEG"))
    for arguments in ("s", "s", "s --strength 0.5", "s"):
        assert inputs_of(arguments) == ["s/a.png", "s/x/b.jpg"]
    assert inputs_of("s/a-2.png s/a-3.png s/a.png") == ["s/a.png"]
    assert inputs_of("s/a-3.png") == ["s/a-3.png"]
    put(tmp_path / "s/a-2.png", encoded(spoil(picture(), seed=7)))
    assert inputs_of("s") == ["s/a-2.png", "s/a.png", "s/x/b.jpg"]


@pytest.mark.parametrize(
    ("name", "format"),
    [("one.png", "PNG"), ("x/one.TIF", "TIFF"), ("one.jpg", "JPEG"), ("one.bmp", "BMP")],
)
def test_one_input_can_go_to_a_file_of_any_name_and_replaces_nothing(run, tmp_path, name, format):
    put(tmp_path / "home/denoised.toml", b"format = 'webp'\nquality = 50")
    put(tmp_path / "a.bmp", encoded(spoil(picture()), "BMP"))
    assert run(f"denoise a.bmp -o {name} --noise awg").exit_code == 0
    with Image.open(tmp_path / name) as image:
        assert image.format == format
    first = (tmp_path / name).read_bytes()
    assert "one-2." in run(f"denoise a.bmp -o {name} --noise awg --strength 0.5").stdout
    assert (tmp_path / name).read_bytes() == first


def test_a_name_with_a_suffix_is_a_folder_for_several_inputs_or_with_a_slash(run, tmp_path):
    for name in "ab":
        put(tmp_path / f"{name}.png", encoded(spoil(picture())))
    run("denoise a.png b.png -o both.png --noise awg")
    run("denoise a.png -o one.png/ --noise awg")
    assert files_in(tmp_path / "both.png") == ["a.png", "b.png"]
    assert files_in(tmp_path / "one.png") == ["a.png"]
    assert "cannot be written as .avif" in run("denoise a.png -o one.avif").stderr


def test_denoise_keeps_the_name_of_an_ome_tiff(run, tmp_path):
    tifffile.imwrite(tmp_path / "scan.ome.tif", spoil(picture()))
    xml = tifffile.tiffcomment(tmp_path / "scan.ome.tif")
    uuid = re.search('UUID="(.*?)"', xml)[1]
    named = f'<TiffData><UUID FileName="scan.ome.tif">{uuid}</UUID></TiffData>'
    tifffile.tiffcomment(tmp_path / "scan.ome.tif", re.sub("<TiffData.*?/>", named, xml))
    assert "scan-2/scan.ome.tif" in run("denoise scan.ome.tif -o . --noise awg").stdout
    assert "must keep that name" in run("denoise scan.ome.tif -o other.ome.tif").stderr


def test_denoise_copies_sidecars_unless_it_strips_metadata(run, tmp_path):
    put(tmp_path / "a.png", encoded(spoil(picture())))
    put(tmp_path / "a.xmp", b"51,30.0N")
    run("denoise a.png -o kept --noise awg")
    run("denoise a.png -o stripped --noise awg --strip-metadata")
    assert files_in(tmp_path / "kept") == ["a.png", "a.xmp"]
    assert files_in(tmp_path / "stripped") == ["a.png"]


def test_reasons_for_review_are_printed_only_where_there_are_some(denoiser, tmp_path):
    path = put(tmp_path / "a.png", encoded(spoil(picture())))
    request = Request(path, Treatment("awg"), Output(), max_megapixels=1)
    items = collect([path], tmp_path / "out", None)
    (report,) = denoise_files(denoiser, items, tmp_path / "out", request, lambda _: None)
    for reasons, ending in (([], " s)"), (["one", "two"], " s, review: one; two)")):
        outcome = replace(report.outcome, review=reasons)
        assert result_line(replace(report, outcome=outcome)).endswith(ending)
