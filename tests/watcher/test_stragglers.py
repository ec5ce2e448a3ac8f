"""Sidecars that are alone in an inbox."""

from contextlib import closing

import pytest
from helpers import put, wait_until
from sites import A, B, age

from denoised.config.files import fingerprint
from denoised.watcher.stragglers import Stragglers
from denoised.watcher.watcher import Watcher


def offer(site, name, data):
    """Whether the watcher would wait before it decides on this sidecar."""
    path = put(site.path / name, data)
    (place,) = site.home.places(path)
    return Stragglers(site.home, site.catalogue).reunite(place, fingerprint(path))


@pytest.mark.parametrize("strip", [False, True])
def test_a_late_sidecar_follows_its_image_and_one_with_no_image_waits(make_site, strip):
    settings = "sidecar_wait_seconds = 0\nsettle_seconds = 0\n"
    site = make_site(f"{settings}strip_metadata = {str(strip).lower()}")
    site.drop("inbox/awg/a.png", A)
    site.work()
    site = make_site(settings)
    for name in ("0.xmp", "a.xmp"):
        put(site.path / "inbox/awg" / name, b"notes")
    with closing(Watcher(site.home, site.ledger)) as watcher:
        wait_until(lambda: watcher.step() or site.files("inbox") == ["awg/0.xmp"])
    assert site.files("archive") == ["awg/a.png", "awg/a.xmp"]
    assert ("awg/a.xmp" in site.files("outbox")) != strip


def test_a_sidecar_waits_for_the_next_image_as_long_as_it_came_after_the_last(site):
    site.drop("inbox/awg/a.png", A)
    site.work()
    age(site, 1, 3600)
    assert offer(site, "inbox/awg/a.xmp", b"second")
    site.drop("inbox/awg/a.png", B)
    site.work()
    assert site.files("archive") == ["awg/a-2.png", "awg/a-2.xmp", "awg/a.png"]


def test_a_sidecar_never_joins_an_image_that_has_its_own(site):
    put(site.path / "inbox/awg/a.xmp", b"first")
    site.drop("inbox/awg/a.png", A)
    site.work()
    assert not offer(site, "inbox/awg/a.xmp", b"second")
    site.drop("inbox/awg/a.png", B)
    site.work()
    for folder in ("archive", "outbox"):
        assert (site.path / folder / "awg/a.xmp").read_bytes() == b"first"
        assert (site.path / folder / "awg/a-2.xmp").read_bytes() == b"second"
