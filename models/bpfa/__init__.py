"""Beta process factor analysis: sparse dictionaries that are learned with no noise level given.

Zhou, Chen, Paisley, Ren, Sapiro and Carin, "Non-Parametric Bayesian Dictionary Learning for Sparse
Image Representations" (2009). Section numbers in this package are that paper's.
"""

from .dictionary import Dictionary
from .options import Options
from .restoration import Restoration, restore

__all__ = ["Dictionary", "Options", "Restoration", "restore"]
