"""Unpacking an archive so that nothing lands outside its folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from stat import S_ISLNK
from typing import IO

from ssl_ser.errors import InputError, require
from ssl_ser.progress import progress_bar

MAX_BYTES = 100 * 10**9  # packed or unpacked; LibriSpeech's largest part has 30 GB
MAX_MEMBERS = 1_000_000


def unpack(archive: Path, folder: Path) -> None:
    """Write the plain files of a ZIP or tar archive. One with links is refused, so no path can lead elsewhere."""
    try:
        with progress_bar("Unpacking", 0, "file") as bar:
            for name, content in _zip_files(archive) if zipfile.is_zipfile(archive) else _tar_files(archive):
                path = PureWindowsPath(name)  # which knows both kinds of slash, and drives
                require(not path.anchor and ".." not in path.parts, f"{name} would land outside its folder")
                target = folder.joinpath(*path.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as stream:
                    shutil.copyfileobj(content, stream)
                bar.update()
    except (InputError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{archive.name} was not unpacked: {error}. Get the corpus from its makers.") from None


def _refuse_large(size: int, members: int) -> None:
    require(size <= MAX_BYTES, f"it holds more than {MAX_BYTES / 1e9:g} GB")
    require(members <= MAX_MEMBERS, f"it holds more than {MAX_MEMBERS:,} files")


def _zip_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as opened:
        members = opened.infolist()
        _refuse_large(sum(member.file_size for member in members), len(members))
        for member in members:
            require(not S_ISLNK(member.external_attr >> 16), f"{member.filename} is a link")
            if not member.is_dir():
                yield member.filename, opened.open(member)


def _tar_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive) as opened:
        size = 0
        for count, member in enumerate(opened, 1):
            _refuse_large(size := size + member.size, count)
            require(member.isfile() or member.isdir(), f"{member.name} is a link or a device")
            if content := opened.extractfile(member):
                yield member.name, content
