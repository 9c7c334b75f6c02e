"""Any recording to 16 kHz mono float32. Training and scoring share this one path."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import soxr

from ssl_ser.data.decoding import Decoder, Source, open_decoder
from ssl_ser.errors import InputError, require

log = logging.getLogger(__name__)

SAMPLE_RATE = 16000
MIN_SAMPLES = 400  # one frame of the encoders
MAX_CHANNELS = 32
MIN_RATE, MAX_RATE = 1000, 768_000
SILENT_POWER = 10 ** (-65 / 10)  # of the loudest 25 ms, as a share of full scale
_ROUNDING_SECONDS = 0.05
_LOUDEST = 100  # floats beyond this are on the scale of integers
_BLOCK_SECONDS = 32  # a clip is one block
_BLOCK_SAMPLES = 2**22  # of all channels together


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    seconds: float
    codec: str  # the container and the encoding, such as "wav ulaw"


def read_audio(
    source: Source,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
    raw: str | None = None,
) -> np.ndarray:
    """Read a path or a file's bytes, or the span between two times in seconds. The content decides the format.

    `channel` counts from 0, and None mixes all. `raw`, such as `ulaw:8000`, describes a file that has no header.
    """
    return join_blocks(read_blocks(source, start, end, channel, raw))


def read_blocks(
    source: Source,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
    raw: str | None = None,
) -> Iterator[np.ndarray]:
    """The samples of `read_audio`, about half a minute at a time, in memory that does not grow with the recording."""
    with _opened(source, raw) as decoder:
        blocks = _span(decoder.read, decoder.rate, decoder.channels, start or 0, end)
        yield from _mono_16k(blocks, decoder.rate, decoder.channels, channel, _name(source))


def audio_info(source: Source, raw: str | None = None) -> AudioInfo:
    """What the header says. Only a file that does not state its length is decoded."""
    with _opened(source, raw) as decoder:
        return AudioInfo(decoder.rate, decoder.channels, decoder.frames() / decoder.rate, decoder.codec)


def convert_array(samples: np.ndarray, sample_rate: int, channel: int | None = None) -> np.ndarray:
    """Accept floats or PCM integers, as [time], [time, channels] or [channels, time]."""
    return join_blocks(array_blocks(samples, sample_rate, channel))


def array_blocks(
    samples: np.ndarray,
    sample_rate: int,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Iterator[np.ndarray]:
    """The samples of `convert_array`, as `read_blocks` gives a file's."""
    require(MIN_RATE <= sample_rate <= MAX_RATE, f"The sample rate is {sample_rate}. Give it in Hz, such as 16000.")
    samples = time_by_channel(samples)

    def read(first: int, last: int | None, size: int) -> Iterator[tuple[int, np.ndarray]]:
        stop = len(samples) if last is None else min(last, len(samples))
        for position in range(min(first, stop), stop + 1, size):
            yield position, _as_floats(samples[position : min(position + size, stop)])

    blocks = _span(read, sample_rate, samples.shape[1], start or 0, end)
    return _mono_16k(blocks, sample_rate, samples.shape[1], channel, "array")


def time_by_channel(samples: np.ndarray) -> np.ndarray:
    """The longer axis is time."""
    samples = np.asarray(samples)
    require(
        samples.ndim == 1 or (samples.ndim == 2 and min(samples.shape) <= MAX_CHANNELS),
        f"Audio has shape {samples.shape}. Give one clip as [time] or [time, channels], and several as a list.",
    )
    require(
        samples.dtype.kind == "f" or samples.dtype in (np.uint8, np.int8, np.int16, np.int32),
        f"Audio has type {samples.dtype}, whose scale is unknown. Give floats between -1 and 1, or int16.",
    )
    if samples.ndim == 1 or not samples.size:
        return samples.reshape(-1, 1)
    return samples.T if len(samples) < samples.shape[1] else samples


def join_blocks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def loudest_power(wave: np.ndarray) -> float:
    return float(wave[: len(wave) // MIN_SAMPLES * MIN_SAMPLES].reshape(-1, MIN_SAMPLES).var(1).max(initial=0))


def power_spectra(frames: np.ndarray, bins: slice = slice(None)) -> np.ndarray:
    """Of [frames, size], under a Blackman window."""
    # With its default norm, NumPy takes ten times as long over single precision.
    spectra = np.fft.rfft(frames * _blackman(frames.shape[1]), norm="forward")[:, bins]
    return spectra.real**2 + spectra.imag**2


@cache
def _blackman(size: int) -> np.ndarray:
    return (size * np.blackman(size)).astype(np.float32)


def is_narrowband(wave: np.ndarray) -> bool:
    """Whether a 16 kHz wave has next to nothing above 4 kHz, as after a telephone line, whatever its file's rate."""
    size = 512
    frames = wave[: len(wave) // size * size].reshape(-1, size)
    power = power_spectra(frames).sum(0)
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    below, above = (power[(hertz > low) & (hertz < high)].mean() for low, high in ((2000, 3400), (4400, 7000)))
    return bool(above < 10**-3.5 * below)


def _name(source: Source) -> str:
    return f"audio of {len(source)} bytes" if isinstance(source, bytes) else os.fspath(source)


@contextmanager
def _opened(source: Source, raw: str | None) -> Iterator[Decoder]:
    try:
        with open_decoder(source, raw) as decoder:
            rate, channels = decoder.rate, decoder.channels
            require(0 < channels <= MAX_CHANNELS, f"it has {channels} channels, and 1 to {MAX_CHANNELS} can be read")
            require(MIN_RATE <= rate <= MAX_RATE, f"its rate is {rate} Hz, and {MIN_RATE} to {MAX_RATE} can be read")
            yield decoder
    except (InputError, OSError) as error:
        raise InputError(f"{_name(source)}: {error}") from None


def _span(
    read: Callable[..., Iterator[tuple[int, np.ndarray]]], rate: int, channels: int, start: float, end: float | None
) -> Iterator[np.ndarray]:
    require(0 <= start <= (start if end is None else end), f"a segment cannot run from {start:g} s to {end} s")
    size, reached = int(min(_BLOCK_SECONDS * rate, _BLOCK_SAMPLES // channels)), 0
    first, last = round(start * rate), None if end is None else round(end * rate)
    for position, block in read(first, last, size):
        reached = position + len(block)
        if len(inside := block[max(0, first - position) : None if last is None else max(0, last - position)]):
            yield inside
    furthest, seconds = max(start, end or 0), reached / rate
    require(
        furthest <= seconds + _ROUNDING_SECONDS,
        f"the segment reaches {furthest:g} s but the recording lasts {seconds:.2f} s (times are seconds)",
    )


def _as_floats(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        peak = np.abs(samples).max(initial=0)
        require(not _LOUDEST < peak < np.inf, f"Audio reaches {peak:g}. Give floats between -1 and 1, or int16.")
    else:
        limits = np.iinfo(samples.dtype)
        samples = (samples.astype(np.float64) - limits.min) / 2 ** (limits.bits - 1) - 1
    return samples.astype(np.float32, copy=False)


def _mono_16k(
    blocks: Iterable[np.ndarray], rate: int, channels: int, channel: int | None, name: str
) -> Iterator[np.ndarray]:
    """[time, channels] at any rate -> [time]."""
    require(
        channel is None or 0 <= channel < channels,
        f"there is no channel {channel}: the audio has {channels}, and they count from 0",
    )
    resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    warned = False
    for block in blocks:
        require(np.isfinite(block).all(), "the audio holds NaN or infinite samples")
        mono = block[:, channel or 0]
        if channel is None and channels > 1:
            mix = block.mean(axis=1)
            if mix.var() >= 0.01 * mono.var() / channels**2:
                mono = mix
            elif not warned:
                log.warning(f"{name}: the channels cancel each other when mixed, so the first is used alone.")
                warned = True
        mono = np.ascontiguousarray(mono)
        yield resampler.resample_chunk(mono) if resampler else mono
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
