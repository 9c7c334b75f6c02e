"""Reading a shard by byte ranges, so that a dropped connection costs one request and changes nothing."""

import io
import logging
import time
from typing import Any, BinaryIO

from ssl_ser.corpora.hub import Shard, file_system
from ssl_ser.errors import InputError, require

log = logging.getLogger(__name__)

PAUSES = (0, 1, 2, 4, 8, 15, 30, 60, 60, 120)  # seconds before each further attempt
BUFFER = 2**21


def open_shard(shard: Shard) -> BinaryIO:
    """What cannot be reached is an InputError, never a skip: the order must not depend on the network."""
    if "://" in shard.url:
        return io.BufferedReader(_Ranges(shard), BUFFER)
    try:
        return open(shard.url, "rb")
    except OSError as error:
        raise InputError(f"Cannot open a shard ({error}). Restore it, and repeat the command.") from None


class _Ranges(io.RawIOBase):
    def __init__(self, shard: Shard) -> None:
        self._shard, self._position = shard, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._shard.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._shard.size - self._position))
        buffer[:size] = self._fetch(size) if size else b""
        self._position += size
        return size

    def _fetch(self, size: int) -> bytes:
        url = self._shard.url
        for pause in (*PAUSES, None):
            try:
                system, path = file_system(url)
                with system.open(path, cache_type="none", size=self._shard.size) as file:
                    file.seek(self._position)
                    content = file.read(size)
                if len(content) == size:
                    return content
                reason = f"{len(content)} of {size} bytes came"
            except Exception as error:  # each protocol's client has errors of its own
                reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
                require(
                    "range requests" not in reason,
                    f"The server of {url} does not serve byte ranges. Download the shards, and give their folder.",
                )
            if pause is not None:
                log.warning(f"Reading {url} failed ({reason}). Trying again in {pause} s.")
                time.sleep(pause)
        raise InputError(
            f"Cannot read {url} ({reason}). Repeat the command once it can be reached, and the run goes on."
        )
