"""Ratings from corpora that use different scales."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

from ssl_ser.data.clips import Clip
from ssl_ser.errors import InputError

log = logging.getLogger(__name__)

_OVERSHOOT = 0.125  # share of a scale: IEMOCAP has means of 0.5 and 5.5 on its scale of 1 to 5


def on_one_scale(clips: Sequence[Clip], columns: Collection[str], trained: Sequence[Clip] = ()) -> list[Clip]:
    """Convert each column to the first scale that is declared for it. No scale is ever fitted to the ratings."""
    converted = list(clips)
    for column in columns:
        declared = [(clip.corpus, tuple(clip.scales[column])) for clip in (*trained, *clips) if column in clip.scales]
        if not declared:
            continue
        name, (low, high) = declared[0]
        for corpus, (own_low, own_high) in dict.fromkeys(declared):
            if (own_low, own_high) != (low, high):
                log.info(f"{column} of {corpus} goes from {own_low:g}..{own_high:g} to {name}'s {low:g}..{high:g}.")
        converted = [_convert(clip, column, low, high) for clip in converted]
    return converted


def _convert(clip: Clip, column: str, low: float, high: float) -> Clip:
    if (value := clip.number(column)) is None:
        return clip
    own_low, own_high = clip.scales.get(column, (low, high))
    share = (value - own_low) / (own_high - own_low)
    if not -_OVERSHOOT <= share <= 1 + _OVERSHOOT:
        raise InputError(
            f"'{column}' of {clip} is {value:g}, outside the scale of {own_low:g} to {own_high:g}. Leave missing "
            f"ratings empty, and declare the corpus's own scale in its description: scales: {{{column}: [low, high]}}"
        )
    if (own_low, own_high) == (low, high):
        return clip
    return replace(
        clip,
        targets={**clip.targets, column: f"{low + share * (high - low):.6g}"},
        scales={**clip.scales, column: (low, high)},
    )
