"""A few photons a pixel come back as floats, where the file can hold them."""

import numpy as np
import pytest
import tifffile
from helpers import encoded, picture, put

LIGHT = picture(1, 96) / 255 * 1.5 + 0.05


def counts(*leading):
    return np.random.default_rng(0).poisson(LIGHT, (*leading, *LIGHT.shape)).astype(np.uint16)


def error(samples):
    return np.sqrt(np.mean((samples - LIGHT) ** 2))


@pytest.mark.parametrize("noise", ["auto", "poisson"])
@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_the_result_has_fractions_and_keeps_the_light(process, tmp_path, noise, name):
    noisy = counts()
    path = put(tmp_path / name, encoded(noisy, "TIFF" if name == "a.tif" else "PNG"))
    result = tifffile.imread(process(path, noise, format="tiff")["output"])
    assert result.dtype == np.float32
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.03)
    assert error(result) < 0.29  # which rounding alone would add


@pytest.mark.parametrize(
    "options",
    [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"bitspersample": 12}],
)
def test_a_stack_changes_type_whole_and_says_so(process, tmp_path, options):
    noisy = counts(2, 2)
    noisy[:, 1] = picture(1, 96) * np.uint16(8)
    metadata = {"axes": "TCYX", "SignificantBits": 12}
    tifffile.imwrite(path := tmp_path / "a.tif", noisy, metadata=metadata, **options)
    with tifffile.TiffFile(process(path, "poisson")["output"]) as result:
        assert (result.series[0].axes, result.series[0].dtype) == ("TCYX", np.float32)
        samples = result.asarray()
        if "ome" in options:
            assert 'Type="float"' in result.ome_metadata
            assert "SignificantBits" not in result.ome_metadata
    assert error(samples[:, 0]) < 0.29
    assert samples[:, 1].mean() == pytest.approx(noisy[:, 1].mean(), rel=0.01)


@pytest.mark.parametrize(
    ("noisy", "noise", "options"),
    [
        (counts() * 20, "poisson", {}),
        (counts(), "stripe", {}),
        (counts(), "poisson", {"extratags": [(42113, "s", 0, "9", True)]}),
        (counts(), "poisson", {"photometric": "miniswhite"}),
        (counts(), "poisson", {"imagej": True, "metadata": {"cf": 0, "c0": -32768, "c1": 1}}),
        (counts() + np.uint32(2**30), "poisson", {}),
    ],
    ids=["bright", "stripes", "no data", "inverted", "calibrated", "huge"],
)
def test_other_integers_stay_integers(process, tmp_path, noisy, noise, options):
    tifffile.imwrite(path := tmp_path / "a.tif", noisy, **options)
    assert tifffile.imread(process(path, noise)["output"]).dtype == noisy.dtype
