"""A t-SNE map of some of a run's embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ssl_ser.data.clips import Clip

_POINTS = 400
_FEWEST = 5


def evenly(clips: Sequence[Clip], count: int) -> list[Clip]:
    """At most `count` clips, chosen by their digests: the same in every run, and blind to labels."""
    return sorted(clips, key=lambda clip: clip.content)[:count]


def clips_to_map(test: Sequence[Clip], others: Sequence[Clip]) -> list[Clip]:
    """Training clips are on the map too, since a gap between corpora is what it is best at showing."""
    chosen = evenly(test, _POINTS // 2 if others else _POINTS)
    return chosen + evenly(others, _POINTS - len(chosen))


def map_points(clips: Sequence[Clip], embeddings: np.ndarray) -> list[dict[str, Any]]:
    from sklearn.manifold import TSNE

    centred = (embeddings - embeddings.mean(0)).astype(np.float64)
    if len(clips) < _FEWEST or not centred.any():
        return []
    # Through the small Gram matrix: an embedding may have ten thousand dimensions.
    variances, directions = np.linalg.eigh(centred @ centred.T)
    reduced = (directions * np.sqrt(variances.clip(min=0)))[:, -50:]
    places = TSNE(perplexity=min(30, (len(clips) - 1) / 3), max_iter=500, random_state=0).fit_transform(reduced)
    return [
        {"x": x, "y": y, "emotion": clip.label, "corpus": clip.corpus, "speaker": clip.person}
        for clip, (x, y) in zip(clips, places.tolist(), strict=True)
    ]
