"""Compressive sensing, and the dictionaries that are learned for it beforehand."""

import numpy as np
import pytest
from helpers import picture

from denoised.config.errors import ModelError, UsageError
from denoised.models.bpfa import (
    Dictionary,
    Measurements,
    Options,
    learn_dictionary,
    measure,
    recover,
)

SMALL = Options(atoms=96, effort=0.4)


@pytest.fixture(scope="module")
def learned():
    return learn_dictionary((picture(seed=seed) for seed in (1, 2)), batch=2048, options=SMALL)


def error(found, clean):
    return np.linalg.norm(found.image[..., 0] - clean) / np.linalg.norm(clean - clean.mean())


def test_every_dictionary_recovers_the_image_and_a_learned_one_beats_the_dct(learned):
    clean = picture()[:123, :125]
    measured, options = measure(clean, 0.4), Options(96, inference="variational")
    dct, online, ours = (recover(measured, d, options=options) for d in ("dct", "online", learned))
    assert error(ours, clean) < error(dct, clean) < 0.4
    assert error(online, clean) < 0.4


def test_any_shared_projections_work_and_are_reproduced():
    image, projections = picture()[:8, :64], np.random.default_rng(0).normal(size=(24, 64))

    def project(pixels):
        return pixels.reshape(8, 8, 8).swapaxes(0, 1).reshape(8, 64) @ projections.T

    measured = Measurements(project(image), projections, (8, 64, 1))
    assert project(recover(measured, "dct").image) == pytest.approx(measured.values, abs=0.1)
    with pytest.raises(UsageError, match="differ between blocks"):
        recover(measured, "online")


def test_a_saved_dictionary_goes_on_learning_where_it_stopped(learned, tmp_path):
    learned.save(tmp_path / "d")
    loaded = Dictionary.load(tmp_path / "d")
    assert (loaded.atoms == learned.atoms).all() and (np.diff(loaded.usage) <= 0).all()
    more = learn_dictionary([picture(seed=3)], start=loaded, options=SMALL)
    assert more.patches == loaded.patches + 2048 == 3 * 2048
    assert more.precision.sum() > loaded.precision.sum()
    before, after = (d.rows(8, 1)[:count] for d, count in ((loaded, 10), (more, None)))
    nearest = np.linalg.norm(before[:, None] - after, axis=2).min(1)
    assert (nearest < 0.3 * np.linalg.norm(before, axis=1)).all()


def test_wrong_files_and_dictionaries_are_refused(learned, tmp_path):
    measure(picture(3), 0.3).save(tmp_path / "m")
    learned.save(tmp_path / "d")
    with pytest.raises(ModelError, match="holds something else"):
        Dictionary.load(tmp_path / "m")
    with pytest.raises(UsageError, match="no usable measurements"):
        Measurements.load(tmp_path / "d")
    with pytest.raises(UsageError, match="learn one that matches"):
        recover(Measurements.load(tmp_path / "m"), learned)
    with pytest.raises(UsageError, match="nothing to learn"):
        learn_dictionary([np.zeros((20, 20))])
