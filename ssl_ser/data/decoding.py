"""A file's own samples, a block at a time: through libsndfile, or FFmpeg for the formats that it lacks."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, BinaryIO, Protocol

import numpy as np
import soundfile

from ssl_ser.errors import InputError, require

Source = str | os.PathLike[str] | bytes

RAW_SUFFIXES = frozenset({".raw", ".pcm", ".ulaw", ".mulaw", ".alaw", ".ul", ".al", ".sln", ".sw", ".gsm", ".vox"})
_RAW_ENCODINGS = {
    "ulaw": "ULAW",
    "alaw": "ALAW",
    "gsm": "GSM610",
    "vox": "VOX_ADPCM",
    "u8": "PCM_U8",
    "s8": "PCM_S8",
    "s16le": "PCM_16",
    "s16be": "PCM_16",
    "s24le": "PCM_24",
    "s32le": "PCM_32",
    "f32le": "FLOAT",
}
_RAW = re.compile(rf"({'|'.join(_RAW_ENCODINGS)}):([1-9]\d{{3,5}})(?::([1-9]\d?))?")
_HEADER = re.compile(
    rb"RIF[FX]|RF64|riff|fLaC|OggS|NIST_1A|FORM|\.snd|caff|ID3|#!AMR|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_DECLARED_SIZE = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_MP3_LENGTH = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.DOTALL)
_UNKNOWN_LENGTH = 2**62
_SEEK_BEYOND = 60  # seconds; nearer the start, decoding up to a span is quick, and exact
_PRE_ROLL = 1  # seconds that a decoder gets to settle after a seek


class Decoder(Protocol):
    rate: int
    channels: int
    codec: str

    def frames(self) -> int:
        """The recording's length. For FFmpeg's formats it is the container's word, and the decoder is spent."""

    def read(self, first: int, last: int | None, size: int) -> Iterator[tuple[int, np.ndarray]]:
        """Blocks of about `size` frames, as (position, [frames, channels]). They may reach outside the span."""


def raw_format(raw: str) -> dict[str, Any]:
    """`ulaw:8000`, or `s16le:16000:2` for two channels, in libsndfile's terms."""
    if not (match := _RAW.fullmatch(raw.strip().lower())):
        raise InputError(
            f"'{raw}' does not describe headerless audio. Write ENCODING:RATE or ENCODING:RATE:CHANNELS, such as "
            f"ulaw:8000, with one of: {', '.join(_RAW_ENCODINGS)}."
        )
    encoding, rate, channels = match.groups("1")
    layout = {"samplerate": int(rate), "channels": int(channels), "endian": "BIG" if encoding == "s16be" else "FILE"}
    return layout | {"format": "RAW", "subtype": _RAW_ENCODINGS[encoding]}


@contextmanager
def open_decoder(source: Source, raw: str | None) -> Iterator[Decoder]:
    """The content decides the format. `raw` describes a file with no header, and gives way to one that has a header."""
    with ExitStack() as stack:
        stream: BinaryIO
        if isinstance(source, bytes):
            stream, suffix = io.BytesIO(source), ""
        else:
            require(
                os.path.isfile(source), "a folder, not a file" if os.path.isdir(source) else "there is no such file"
            )
            stream, suffix = stack.enter_context(open(source, "rb", buffering=0)), os.path.splitext(source)[1].lower()
        head = stream.read(1024)
        stream.seek(0)
        _refuse_impostors(head.lstrip().lower() if head.strip() else head)
        headed = _HEADER.match(head)
        require(
            headed or raw or suffix not in RAW_SUFFIXES,
            "it has no header, and its encoding is never guessed (declare it as `raw`, such as ulaw:8000)",
        )
        layout = raw_format(raw) if raw and not headed else {}
        yield _with_soundfile(stream, layout, stack) or _FFmpeg(_container(stream, head, stack))


def _refuse_impostors(head: bytes) -> None:
    require(head, "the file is empty")
    require(not head.startswith(b"version https://git-lfs"), "a Git LFS pointer, not audio (run `git lfs pull`)")
    require(not head.startswith((b"<!doctype", b"<html")), "a saved web page, not audio (download it again)")


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which restarts an MP3 decoder and leaves a click."""
        return False


class _Libsndfile:
    def __init__(self, file: _Sequential) -> None:
        self._file, self.rate, self.channels = file, file.samplerate, file.channels
        self.codec = f"{file.format} {file.subtype}".lower()

    def frames(self) -> int:
        return self._file.frames

    def read(self, first: int, last: int | None, size: int) -> Iterator[tuple[int, np.ndarray]]:
        file = self._file
        last = file.frames if last is None else min(last, file.frames)
        try:
            position = file.seek(min(first, last)) if soundfile.SoundFile.seekable(file) else 0
            while True:
                block = file.read(min(size, (first if position < first <= last else last) - position), "float32", True)
                yield position, block
                position += len(block)
                if position >= last or not len(block):
                    return
        except soundfile.LibsndfileError as error:
            raise InputError("damaged or truncated part of the way through") from error


def _with_soundfile(stream: BinaryIO, layout: dict[str, Any], stack: ExitStack) -> Decoder | None:
    # libsndfile closes a descriptor that it fails to open, whatever it is told, so it gets its own.
    handle = stream if isinstance(stream, io.BytesIO) else os.dup(stream.fileno())
    try:
        file = stack.enter_context(_Sequential(handle, **layout))
    except soundfile.LibsndfileError:
        require(not layout, "it cannot be read with the declared encoding")
        return None
    # libsndfile reads a cut-off WAV without complaint. Recorders that stream write 2 GiB or more as the size.
    if sizes := _DECLARED_SIZE.search(file.extra_info):
        declared, present = map(int, sizes.groups())
        require(not present + 8 < declared < 0x7FFF0000, f"truncated: {present} of {declared} bytes are there")
    if file.format == "MP3" and not _mp3_length_is_known(stream):
        return None
    # A recorder that was cut off leaves the length at zero or unknown, and FFmpeg then reads what is there.
    return _Libsndfile(file) if layout or 0 < file.frames < _UNKNOWN_LENGTH else None


def _mp3_length_is_known(stream: BinaryIO) -> bool:
    """libsndfile stops where a length tag, or else the first frame's bit rate, says that the file ends."""
    resume, size = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(0)
    head = stream.read(10)
    start = 10 + sum(byte << 7 * i for i, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0
    stream.seek(start)
    if tag := _MP3_LENGTH.search(stream.read(64)):
        declared, present = int.from_bytes(tag[1]), size - start
        require(present >= 0.99 * declared - 1024, f"truncated: {present} of {declared} bytes are there")
        known = present <= 1.01 * declared + 1024  # more means files joined end to end
    else:
        with ExitStack() as stack:
            packets = _container(stream, head, stack).demux(audio=0)
            sizes = [packet.size for packet in islice(packets, 2000) if packet.size][:-1]
        known = max(sizes, default=0) - min(sizes, default=0) <= 1
    stream.seek(resume)
    return known


class _FFmpeg:
    def __init__(self, container: Any) -> None:
        self._container, self._track = container, container.streams.audio[0]
        self._frames = container.decode(self._track)
        self._first = next(self._frames, None)
        known = self._first or self._track.codec_context
        self.rate, self.channels = known.sample_rate, known.layout.nb_channels
        self.codec = f"{container.format.name.split(',')[0]} {self._track.codec_context.name}"
        self._indexed = container.format.name.startswith(("mov,", "matroska,"))

    def frames(self) -> int:
        if self._first is None:
            return 0
        if self._indexed and self._track.duration:
            return round(self._track.duration * self._track.time_base * self.rate)
        if self._indexed and self._container.duration and len(self._container.streams) == 1:
            return round(self._container.duration * self.rate / 1e6)
        return sum(frame.samples for frame in chain([self._first], self._frames))

    def read(self, first: int, last: int | None, size: int) -> Iterator[tuple[int, np.ndarray]]:
        import av

        if self._first is None:
            return
        position, frames = self._seek(first)
        to_float, parts, count = av.AudioResampler("fltp"), [], 0
        for frame in frames:
            parts += [part.to_ndarray() for part in to_float.resample(frame)]
            count += frame.samples
            if last is not None and position + count >= last:
                break
            if count >= size or position + count <= first:
                yield position, np.concatenate(parts, axis=1).T
                position, parts, count = position + count, [], 0
        if parts:
            yield position, np.concatenate(parts, axis=1).T

    def _seek(self, first: int) -> tuple[int, Iterator[Any]]:
        """The frames from somewhere before `first`, and the position of the earliest."""
        assert self._first is not None
        origin, unit = self._first.pts, self._track.time_base
        if not self._indexed or origin is None or first <= _SEEK_BEYOND * self.rate:
            return 0, chain([self._first], self._frames)
        self._container.seek(origin + int((first / self.rate - _PRE_ROLL) / unit), stream=self._track)
        frames = self._container.decode(self._track)
        if (landed := next(frames, None)) is None:
            return self.frames(), iter(())
        return round((landed.pts - origin) * unit * self.rate), chain([landed], frames)


def _container(stream: BinaryIO, head: bytes, stack: ExitStack) -> Any:
    """Until `stack` closes, FFmpeg's errors become the user's."""
    import av

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            require(b"embedded-shorten" not in head, "SPHERE compressed with shorten (convert it with sph2pipe)")
            raise InputError("damaged, or not audio in any known format") from error

    stack.enter_context(explained())
    stream.seek(0)
    # No protocol is allowed, so a playlist posing as audio cannot make FFmpeg open anything else.
    container = stack.enter_context(av.open(_Nameless(stream), "r", options={"protocol_whitelist": "none"}))
    require(container.streams.audio, "the file has no audio track")
    require(container.streams.audio[0].codec_context, "its audio track is in an unknown encoding")
    return container


class _Nameless:
    """FFmpeg would guess the encoding of a headerless file from its name."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell
