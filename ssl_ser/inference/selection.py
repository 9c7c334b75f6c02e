"""Which clips a person should label next: unsure ones, unlike each other (Zhdanov, 2019)."""

import warnings
from heapq import nlargest

import numpy as np

from ssl_ser.models.prediction import Prediction

SHORTLIST = 10  # of the least sure clips, this many are weighed for each that is chosen


def doubt(prediction: Prediction) -> float:
    """1 where the two likeliest classes tie, and 0 where one is certain."""
    first, second = nlargest(2, prediction.probabilities.values())
    return 1 - (first - second)


def choose_diverse(embeddings: np.ndarray, doubts: np.ndarray, count: int) -> list[int]:
    """The rows nearest to the centres of a k-means that weighs doubt, the least sure first. Equal rows count once."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import normalize

    points, weights = normalize(embeddings), doubts + 1e-6
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than centres
        clusters = KMeans(min(count, len(points)), max_iter=30, random_state=0).fit(points, sample_weight=weights)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    nearest = {clusters.labels_[row]: int(row) for row in np.argsort(-distances, kind="stable")}
    return sorted(nearest.values(), key=lambda row: -doubts[row])
