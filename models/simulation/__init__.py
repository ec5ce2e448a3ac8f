"""Seeded imitations of each noise type, which the models and the detector learn from."""
