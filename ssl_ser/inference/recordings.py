"""From files, arrays and segments of them to the pieces that are scored."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ssl_ser.data.audio import (
    SAMPLE_RATE,
    array_blocks,
    audio_info,
    is_narrowband,
    read_blocks,
    time_by_channel,
)
from ssl_ser.data.trimming import trim_silence
from ssl_ser.errors import InputError, require
from ssl_ser.inference.options import Options
from ssl_ser.inference.windows import cut
from ssl_ser.models.prediction import Prediction

MAX_HOURS = 100
Audio = str | os.PathLike[str] | bytes | np.ndarray | Tensor
OnError = Callable[[InputError], None]


class Segment(NamedTuple):
    """A recording, or a span of one in seconds. Its own `channel` and `raw` come before the options'."""

    audio: Audio
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    raw: str | None = None
    speaker: str | None = None


class Window(NamedTuple):
    recording: int  # its position among those given
    start: float  # seconds from the start of the file; NaN where an error leaves it unknown
    end: float
    prediction: Prediction
    channel: int | None = None  # None for the mix


class Piece(NamedTuple):
    window: Window  # its prediction is final unless there is a wave to score
    wave: np.ndarray | None = None

    def cost(self) -> int:
        """In samples. A piece with nothing to score counts too, or a long run of them would hold back the results."""
        return SAMPLE_RATE if self.wave is None else len(self.wave)


def pieces(
    recordings: Iterable[Audio | Segment],
    on_error: OnError | None = None,
    first_position: int = 0,
    *,
    options: Options,
    sample_rate: int | None = None,
    trim: bool = False,
    least_samples: int = 0,
) -> Iterator[Piece]:
    """At least one for each recording. With `on_error`, what cannot be read becomes a piece with the status `error`."""
    for index, recording in enumerate(recordings, first_position):
        segment = recording if isinstance(recording, Segment) else Segment(recording)
        offset, channel = segment.start or 0, _channel(segment, options)
        reached = math.nan if segment.start is None else segment.start
        try:
            for channel, blocks in _channels(segment, sample_rate, options):
                for first, last, status, wave in cut(
                    blocks, options if segment.end is None else replace(options, one_row=True)
                ):
                    start, reached = offset + first / SAMPLE_RATE, offset + last / SAMPLE_RATE
                    if wave is not None and len(wave) < least_samples:
                        status, wave = "too_short", None
                    known = Prediction(status=status, narrowband=wave is not None and is_narrowband(wave))
                    yield Piece(
                        Window(index, start, reached, known, channel),
                        trim_silence(wave) if trim and wave is not None else wave,
                    )
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)
            yield Piece(Window(index, reached, segment.end or math.nan, Prediction(status="error"), channel))


def _channel(segment: Segment, options: Options) -> int | None:
    chosen = options.channel if segment.channel is None else segment.channel
    return None if isinstance(chosen, str) else chosen


def _channels(
    segment: Segment, sample_rate: int | None, options: Options
) -> Iterator[tuple[int | None, Iterator[np.ndarray]]]:
    audio, start, end = segment[:3]
    each, one = options.channel == "each" and segment.channel is None, [_channel(segment, options)]
    if isinstance(audio, str | os.PathLike | bytes):
        source, raw = audio if isinstance(audio, bytes) else Path(audio).expanduser(), segment.raw or options.raw
        if each or end is None:
            info = audio_info(source, raw)
            hours = ((end or info.seconds) - (start or 0)) / 3600
            require(
                hours <= MAX_HOURS, f"{name_of(audio)}: it lasts over {MAX_HOURS} hours (split it, or give segments)"
            )
        for channel in range(info.channels) if each else one:
            yield channel, read_blocks(source, start, end, channel, raw)
        return
    require(isinstance(audio, np.ndarray | Tensor), f"Audio is a path or a NumPy array, not {type(audio).__name__}.")
    if sample_rate is None:
        raise InputError("An array does not say its sample rate. Pass it, as in predict(array, sample_rate=16000).")
    samples = time_by_channel(audio.numpy(force=True) if isinstance(audio, Tensor) else audio)
    for channel in range(samples.shape[1]) if each else one:
        yield channel, array_blocks(samples, sample_rate, channel, start, end)


def name_of(audio: Audio) -> str:
    """A path as text that can always be written, even if the file system's name is no UTF-8."""
    if isinstance(audio, str | os.PathLike):
        return os.fspath(audio).encode(errors="backslashreplace").decode()
    return "the audio"
