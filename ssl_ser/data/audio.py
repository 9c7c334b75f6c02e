"""Any recording to 16 kHz mono float32. Training and scoring share this one path."""

import logging
import os
import re

import numpy as np
import soundfile
import soxr

from ssl_ser.errors import InputError, require

log = logging.getLogger(__name__)

SAMPLE_RATE = 16000
MIN_SAMPLES = 400  # one frame of the encoders
MAX_CHANNELS = 32
_ROUNDING_SECONDS = 0.05
_BLOCK = 2**20
_DECLARED_SIZE = re.compile(r"^data\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)


def read_audio(path: str | os.PathLike[str], start: float | None = None, end: float | None = None) -> np.ndarray:
    """Read a file, or the span between two times in seconds. The content decides the format, not the suffix."""
    try:
        require(os.path.isfile(path), "a folder, not a file" if os.path.isdir(path) else "there is no such file")
        try:
            samples, rate = _read_with_soundfile(path, start or 0, end)
        except soundfile.LibsndfileError:
            samples, rate = _read_with_ffmpeg(path, start or 0, end)
        return _mono_16k(samples, rate, os.fspath(path))
    except (InputError, OSError) as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def convert_array(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Accept floats or PCM integers, as [time], [time, channels] or [channels, time]."""
    samples = np.asarray(samples)
    require(sample_rate >= 1000, f"The sample rate is {sample_rate}. Give it in Hz, such as 16000.")
    require(
        samples.ndim == 1 or (samples.ndim == 2 and min(samples.shape) <= MAX_CHANNELS),
        f"Audio has shape {samples.shape}. Give one clip as [time] or [time, channels], and several as a list.",
    )
    if samples.dtype.kind != "f":
        require(
            samples.dtype in (np.uint8, np.int8, np.int16, np.int32),
            f"Audio has type {samples.dtype}, whose scale is unknown. Give floats between -1 and 1, or int16.",
        )
        limits = np.iinfo(samples.dtype)
        samples = (samples.astype(np.float64) - limits.min) / 2 ** (limits.bits - 1) - 1
    samples = samples[None] if samples.ndim == 1 else samples
    return _mono_16k(samples.T if len(samples) < samples.shape[1] else samples, sample_rate, "array")


def _mono_16k(samples: np.ndarray, rate: int, name: str) -> np.ndarray:
    """[time, channels] at any rate -> [time]."""
    if not samples.size:
        return np.zeros(0, np.float32)
    samples = samples.astype(np.float32, copy=False)
    require(np.isfinite(samples).all(), "the audio holds NaN or infinite samples")
    mono = samples.mean(axis=1) if samples.shape[1] > 1 else samples[:, 0]
    if samples.shape[1] > 1 and mono.var() < 0.01 * samples[:, 0].var() / samples.shape[1] ** 2:
        log.warning(f"{name}: the channels cancel each other when mixed, so the first is used alone.")
        mono = samples[:, 0]
    return np.ascontiguousarray(mono if rate == SAMPLE_RATE else soxr.resample(mono, rate, SAMPLE_RATE))


def _span(frames: int, rate: int, start: float, end: float | None) -> tuple[int, int]:
    seconds = frames / rate
    require(
        max(start, end or 0) <= seconds + _ROUNDING_SECONDS,
        f"the segment reaches {max(start, end or 0):g} s but the recording lasts {seconds:.2f} s (times are seconds)",
    )
    return min(round(start * rate), frames), frames if end is None else min(round(end * rate), frames)


def _read_with_soundfile(path: str | os.PathLike[str], start: float, end: float | None) -> tuple[np.ndarray, int]:
    with open(path, "rb") as stream, soundfile.SoundFile(stream.fileno(), closefd=False) as file:
        # libsndfile reads a cut-off WAV without complaint. Recorders that stream write 2 GiB or more as the size.
        if sizes := _DECLARED_SIZE.search(file.extra_info):
            declared, present = map(int, sizes.groups())
            require(not present + 8 < declared < 0x7FFF0000, f"truncated: {present} of {declared} bytes are there")
        first, last = _span(file.frames, file.samplerate, start, end)
        if file.seekable():
            file.seek(first)
        else:
            for skipped in range(0, first, _BLOCK):
                file.read(min(_BLOCK, first - skipped), "int16")
        return file.read(last - first, "float32", always_2d=True), file.samplerate


def _read_with_ffmpeg(path: str | os.PathLike[str], start: float, end: float | None) -> tuple[np.ndarray, int]:
    import av

    with open(path, "rb") as stream:
        head = stream.read(64).lstrip().lower()
        require(head, "the file is empty")
        require(not head.startswith(b"version https://git-lfs"), "a Git LFS pointer, not audio (run `git lfs pull`)")
        require(not head.startswith((b"<!doctype", b"<html")), "a saved web page, not audio (download it again)")
        stream.seek(0)
        try:
            # No protocol is allowed, so a playlist posing as audio cannot make FFmpeg open anything else.
            with av.open(stream, "r", options={"protocol_whitelist": "none"}) as container:
                require(container.streams.audio, "the file has no audio track")
                track, to_float = container.streams.audio[0], av.AudioResampler("fltp")
                frames = [part for frame in container.decode(track) for part in to_float.resample(frame)]
        except (av.FFmpegError, ValueError) as error:
            raise InputError("damaged, or not audio in any known format") from error
    require(frames, "the audio track is empty")
    samples, rate = np.concatenate([frame.to_ndarray() for frame in frames], axis=1).T, frames[0].sample_rate
    return samples[slice(*_span(len(samples), rate, start, end))], rate
