"""The Matthews correlation (MCC) for any number of classes."""

import numpy as np

from motefuse.arrays import Ints, Longs


def class_correlation(labels: Ints, found: Longs) -> float:
    """It is 1 if every class that was found is right, and 0 if the same one is always found."""
    classes = max(labels.max(), found.max()) + 1
    true, named = (np.bincount(each, minlength=classes) / len(each) for each in (labels, found))
    spread = np.sqrt((1 - true @ true) * (1 - named @ named))
    return float((np.mean(labels == found) - true @ named) / spread) if spread > 0 else 0.0
