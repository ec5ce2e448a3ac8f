"""Arrays to arrays: noise simulation, detection, engines, training and the shipped weights."""

from .api import Result, denoise, restore

__all__ = ["Result", "denoise", "restore"]
