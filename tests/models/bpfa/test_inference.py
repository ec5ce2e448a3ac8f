"""The core, on data drawn from the model."""

import itertools

import numpy as np
import pytest
import torch

from denoised.models.bpfa import Options, learn_classifier, starts
from denoised.models.bpfa.chain import Chain
from denoised.models.bpfa.fitting import Schedule, code, first_model, learn
from denoised.models.bpfa.machine import Machine, torch_machine
from denoised.models.bpfa.records import Patches

MACHINES = {"numba": Machine(), "torch": torch_machine(torch.device("cpu"))}


def as_patches(values, observed=True, corners=None):
    observed = np.broadcast_to(observed, values.shape).copy()
    counts = observed.sum(1, np.float32, keepdims=True)
    corners = np.zeros((len(values), 2), int) if corners is None else corners
    values, edges = (values * observed).astype(np.float32), np.array([0, values.shape[1]])
    return Patches(values, observed, edges, 0 * counts, counts, corners)


def drawn(rng, pi, count=1000, samples=32, sigma=0.1):
    """Unit atoms, the coefficients, and noisy vectors."""
    atoms = starts.from_rows(np.zeros((0, samples)), np.shape(pi)[-1], rng)
    shape = count, len(atoms)
    weights = rng.normal(0, 2, shape) * (rng.random(shape) < pi)
    return atoms, weights, rng.normal(weights @ atoms, sigma)


@pytest.mark.parametrize(
    ("prior", "inference", "seen"),
    [("beta", "gibbs", 1), ("dirichlet", "gibbs", 0.7), ("beta", "variational", 1)],
)
def test_learning_recovers_the_noise_level_and_the_atoms(prior, inference, seen):
    rng = np.random.default_rng(0)
    atoms, _, vectors = drawn(rng, [0.15] * 10)
    patches = as_patches(vectors, rng.random(vectors.shape) < seen)
    options = Options(prior=prior, inference=inference, noise="uniform")
    model = first_model(patches, starts.from_rows(patches.values, 32, rng), options, None)
    learn(model, patches, Schedule((200,), 3, 1), rng, Machine())
    found = model.atoms.mean / np.linalg.norm(model.atoms.mean, axis=1, keepdims=True).clip(1e-9)
    assert np.sqrt(model.noise.variance.item()) == pytest.approx(0.1, rel=0.05)
    assert np.abs(atoms @ found.T).max(1).min() > 0.97
    assert 10 <= (model.usage > 0.03).sum() <= 18


@pytest.mark.parametrize("machine", MACHINES)
def test_gibbs_sampling_matches_the_exact_posterior(machine):
    rng, noise = np.random.default_rng(1), 0.4
    atoms, vector = rng.normal(0, 0.5, (3, 5)), rng.normal(size=5)
    seen = np.array([True, True, False, True, False])
    chances, means = [], []
    for used in map(np.array, itertools.product((0, 1), repeat=3)):
        signal = atoms.T * used @ atoms
        total = signal[seen][:, seen] + noise**2 * np.eye(3)
        solved = np.linalg.solve(total, vector[seen])
        likelihood = np.exp(-vector[seen] @ solved / 2) / np.sqrt(np.linalg.det(total))
        chances.append(likelihood * np.where(used, 0.3, 0.7).prod())
        means.append(signal[:, seen] @ solved)
    patches = as_patches(np.tile(vector, (2000, 1)), seen)
    model = first_model(patches, atoms, Options(prior="beta"), noise)
    model.prior.pi[:], model.prior.weight_precision[:] = 0.3, 1
    chain = Chain(model, patches, rng, MACHINES[machine])
    found = code(chain, model.shared(), Schedule((), 15, 10)).mean.mean(0)
    assert found == pytest.approx(np.average(means, 0, chances), abs=0.02)


def test_torch_and_numba_agree_on_variational_updates():
    rng = np.random.default_rng(2)
    atoms, _, vectors = drawn(rng, [0.05] * 40, count=200)
    patches = as_patches(vectors, rng.random(vectors.shape) < 0.8)
    model = first_model(patches, atoms, Options(prior="beta", inference="variational"), 0.3)
    chains = [Chain(model, patches, rng, machine) for machine in MACHINES.values()]
    for chain in chains:
        for heat in (1, 0.5, 0):
            chain.sweep(model.shared(), heat)
    ours, theirs = (chain.local for chain in chains)
    assert np.abs(ours.residual - theirs.residual).mean() < 0.002
    assert ours.misfit.mean() == pytest.approx(theirs.misfit.mean(), rel=0.01)


def test_clusters_find_regions_and_the_probit_prior_uses_their_places():
    rng = np.random.default_rng(3)
    corners = rng.integers(128, size=(2000, 2))
    right = corners[:, 1] >= 64
    atoms, _, vectors = drawn(rng, np.where(right[:, None] == (np.arange(12) < 6), 0.25, 0), 2000)
    patches, purity = as_patches(vectors, corners=corners), {}
    for prior in ("dirichlet", "probit"):
        model = first_model(patches, atoms, Options(prior=prior), 0.1)
        chain = learn(model, patches, Schedule((80,), 3, 1), rng, Machine(), fixed_atoms=True)
        sides = [np.bincount(chain.local.cluster[side], minlength=16) for side in (right, ~right)]
        purity[prior] = np.maximum(*sides).sum() / len(right)
    assert 0.75 < purity["dirichlet"] < purity["probit"]


@pytest.mark.parametrize(("classes", "inference"), [(2, "gibbs"), (3, "variational")])
def test_the_classifier_recovers_classes_from_partly_labelled_vectors(classes, inference):
    rng = np.random.default_rng(4)
    _, weights, vectors = drawn(rng, [0.7] * 6, count=900)
    truth = (weights @ rng.normal(size=(6, classes))).argmax(1) + 5
    labels = np.where(np.arange(600) < 300, truth[:600], -1)
    options = Options(atoms=16, prior="beta", inference=inference)
    classifier = learn_classifier(vectors[:600], labels, options=options)
    assert (classifier.predict(vectors[600:]) == truth[600:]).mean() > 0.88
    assert classifier.probabilities(vectors[:3]).sum(1) == pytest.approx(1)
