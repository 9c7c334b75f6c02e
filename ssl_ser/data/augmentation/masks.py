"""Random spans of frames or of channels."""

from collections.abc import Sequence

import numpy as np


def span_mask(lengths: Sequence[int], share: float, span: int, random: np.random.Generator) -> np.ndarray:
    """[sum(lengths)], true within spans that never leave their clip.

    As in wav2vec 2.0, the spans would cover `share` of a clip if they did not overlap: 0.65 covers about half. A clip
    of less than two spans gets shorter ones, so that some of it stays to predict from.
    """
    masks = []
    for length in lengths:
        mask, size = np.zeros(length, bool), min(span, length // 2)
        if size:
            places = length - size + 1
            count = min(int(share * length / size + random.random()), places)
            mask[random.choice(places, count, replace=False)[:, None] + np.arange(size)] = True
        masks.append(mask)
    return np.concatenate(masks)
