"""Arrays to arrays: noise simulation, detection, engines, training and the shipped weights."""

from .api import denoise

__all__ = ["denoise"]
