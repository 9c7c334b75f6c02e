"""Cutting a stream of audio into windows over its speech, holding about a minute of it at a time."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE, SILENT_POWER, loudest_power
from ssl_ser.data.clips import MAX_SECONDS
from ssl_ser.inference.options import WINDOW_SECONDS, Options
from ssl_ser.inference.speech import CONTEXT, HOP, holds_speech, is_silent, speech_frames
from ssl_ser.models.prediction import Status

_MARGIN = 19  # frames kept to either side of speech, 0.3 s: words start and end softly
_SHORTEST_GAP = 19  # frames; with the margins, a pause of 0.9 s ends a window
_HARMLESS_PAUSES = 4 * SAMPLE_RATE  # in all
_STRIDE = 60 * SAMPLE_RATE


class Cut(NamedTuple):
    first: int  # in samples
    last: int
    status: Status
    wave: np.ndarray | None = None  # only where there is something to score


def cut(blocks: Iterable[np.ndarray], options: Options) -> Iterator[Cut]:
    """Consecutive cuts that cover all the audio. An ordinary clip is one cut, and so is scored as in a test."""
    tape = _Tape(blocks)
    whole = round((options.window or MAX_SECONDS) * SAMPLE_RATE)
    head = tape.read(0, whole + 1)
    if len(head) < MIN_SAMPLES:
        yield Cut(0, len(head), "too_short")
    elif len(head) <= whole:
        yield from _clip(head, options)
    else:
        yield from _joined_gaps(_windows(tape, options))


def _clip(wave: np.ndarray, options: Options) -> list[Cut]:
    """Long pauses would drown the speech in a mean over time, so they are left out as in a longer recording."""
    if options.detect_speech and len(wave) > _HARMLESS_PAUSES:
        cuts = list(_joined_gaps(_windows(_Tape([wave]), options)))
        if speech := [own.wave for own in cuts if own.wave is not None]:
            if len(wave) - sum(map(len, speech)) <= max(_HARMLESS_PAUSES, len(wave) / 3):
                return [_judged(0, wave, True)]
            return [Cut(0, len(wave), "ok", np.concatenate(speech))] if options.one_row else cuts
    return [_judged(0, wave, not options.detect_speech or holds_speech(wave))]


class _Tape:
    """Blocks as one wave that can be read forwards."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks, self._first, self._held = iter(blocks), 0, np.zeros(0, np.float32)

    def read(self, first: int, last: int) -> np.ndarray:
        parts = [self._held[first - self._first :]]
        while first + sum(map(len, parts)) < last and (block := next(self._blocks, None)) is not None:
            parts.append(block)
        self._first, self._held = first, np.concatenate(parts)
        return self._held[: last - first]


def _windows(tape: _Tape, options: Options) -> Iterator[Cut]:
    longest = int((options.window or WINDOW_SECONDS) * SAMPLE_RATE) // HOP
    done = 0
    while True:
        # A window that starts within the stride is planned with all that it depends on in view.
        origin, reach = max(0, done - CONTEXT), done + _STRIDE + 2 * longest * HOP + CONTEXT
        wave = tape.read(origin, reach)
        ended = origin + len(wave) < reach
        for first, last, speech in _plan(wave, (done - origin) // HOP, longest, options.detect_speech):
            if not ended and origin + first * HOP >= reach - 2 * longest * HOP - CONTEXT:
                break
            part = wave[first * HOP : last * HOP if ended or speech else min(last * HOP, len(wave) - CONTEXT)]
            yield _judged(done, part, speech and not (options.detect_speech and loudest_power(part) < SILENT_POWER))
            done += len(part)
        if ended:
            return


def _plan(wave: np.ndarray, start: int, longest: int, detect_speech: bool) -> Iterator[tuple[int, int, bool]]:
    """Spans of frames from `start` to the end, and whether each is speech."""
    count = -(-len(wave) // HOP)
    speech = np.ones(count, bool)
    if detect_speech:
        speech = _widened(speech_frames(wave), _MARGIN)
        for first, last in _runs(speech):
            speech[first:last] |= last - first < _SHORTEST_GAP
    loudness = cache(partial(_loudness, wave))
    for first, last in _runs(speech[start:]):
        first, last = first + start, last + start
        while speech[first] and last - first > longest:
            # The quietest moment that leaves neither side tiny.
            low, high = first + longest // 2, min(first + longest, last - longest // 3)
            split = high - int(loudness()[low : high + 1][::-1].argmin())
            yield first, split, True
            first = split
        yield first, last, bool(speech[first])


def _loudness(wave: np.ndarray) -> np.ndarray:
    return np.convolve(np.pad(wave, (0, -len(wave) % HOP)).reshape(-1, HOP).var(1), np.hanning(13), "same")


def _widened(marks: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(np.pad(marks, reach), np.ones(2 * reach + 1), "valid") > 0


def _runs(marks: np.ndarray) -> list[tuple[int, int]]:
    return list(pairwise([0, *(np.flatnonzero(np.diff(marks)) + 1).tolist(), len(marks)]))


def _judged(first: int, wave: np.ndarray, speech: bool) -> Cut:
    if speech and len(wave) >= MIN_SAMPLES and not is_silent(wave):
        return Cut(first, first + len(wave), "ok", wave.copy())
    return Cut(first, first + len(wave), "no_speech")


def _joined_gaps(cuts: Iterable[Cut]) -> Iterator[Cut]:
    gap = None
    for own in cuts:
        if own.wave is None:
            gap = gap._replace(last=own.last) if gap else own
            continue
        yield from (gap, own) if gap else (own,)
        gap = None
    if gap:
        yield gap
