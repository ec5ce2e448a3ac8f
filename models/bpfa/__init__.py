"""Beta process factor analysis: sparse dictionaries that are learned with no noise level given.

Zhou, Chen, Paisley, Ren, Sapiro and Carin, "Non-Parametric Bayesian Dictionary Learning for Sparse
Image Representations" (2009). Section numbers in this package are that paper's.
"""

from .batches import learn_dictionary
from .classifier import Classifier, learn_classifier
from .dictionary import Dictionary
from .measurements import Measurements, measure
from .options import Options
from .restoration import Restoration, restore
from .sensing import Recovery, recover

__all__ = [
    "Classifier",
    "Dictionary",
    "Measurements",
    "Options",
    "Recovery",
    "Restoration",
    "learn_classifier",
    "learn_dictionary",
    "measure",
    "recover",
    "restore",
]
