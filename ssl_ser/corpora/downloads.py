"""The corpora that anyone may fetch, and fetching them."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ssl_ser.corpora import archives
from ssl_ser.errors import InputError, require
from ssl_ser.progress import progress_bar
from ssl_ser.storage import PARTIAL, cache_folder, remove

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    licence: str
    makers: str
    top: str = ""  # the folder in the archive that is the corpus


_LIBRISPEECH = {
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "test-other": "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
    "train-other-500": "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
}
# By `corpus`, or by `corpus/subset`.
DOWNLOADS = {
    "emodb": Download(
        "https://zenodo.org/records/7447302/files/emodb.zip",
        "md5:9d21362dbc5676ef3ab4745d83ced0db",
        "CC BY 4.0",
        "Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss (2005)",
    ),
    "ravdess": Download(
        "https://zenodo.org/records/1188976/files/Audio_Speech_Actors_01-24.zip",
        "md5:bc696df654c87fed845eb13823edef8a",
        "CC BY-NC-SA 4.0, which forbids commercial use",
        "Livingstone and Russo (2018)",
    ),
    **{
        f"librispeech/{subset}": Download(
            f"https://www.openslr.org/resources/12/{subset}.tar.gz",
            f"sha256:{checksum}",
            "CC BY 4.0",
            "Panayotov, Chen, Povey and Khudanpur (2015)",
            "LibriSpeech",
        )
        for subset, checksum in _LIBRISPEECH.items()
    },
}


def download(name: str, folder: Path, source: str | None = None) -> None:
    """Make `folder` the corpus, whole or not at all. `source` is another address of the archive, or a copy of it."""
    entry, subset = DOWNLOADS[name], name.partition("/")[2]
    log.info(f"{name} is by {entry.makers}, and its licence is {entry.licence}. Credit them when you use it.")
    target, folder = (folder / subset).absolute(), folder.absolute()
    scratch = folder.with_name(f".{folder.name}{PARTIAL}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / f"download-{folder.name}.lock"):
        require(target.is_dir() or not target.exists(), f"{target} is a file. Choose another --output_dir.")
        if any(target.glob("*")):
            log.info(f"{target} is already there, and is left as it is. Remove it to fetch the corpus again.")
            return
        remove(scratch)  # what a killed download left
        try:
            archives.unpack(_fetch(entry, source or entry.url, scratch), scratch / "unpacked")
            corpus = scratch / "unpacked" / entry.top
            whole = not any(folder.glob("*"))
            (corpus if whole else corpus / subset).replace(folder.resolve() if whole else target)
        finally:
            remove(scratch)


def _fetch(entry: Download, source: str, scratch: Path) -> Path:
    import pooch

    algorithm, _, expected = entry.checksum.partition(":")
    if "://" in source:
        archive = scratch / Path(entry.url).name
        scratch.mkdir()
        try:
            with progress_bar(f"Fetching {archive.name}", 0, "B", unit_scale=True) as bar:
                pooch.HTTPDownloader(_Bounded(bar), chunk_size=2**16, timeout=60)(source, str(archive), None)
        except OSError as error:
            raise InputError(
                f"Cannot fetch {source} ({error}). Try again, or get the file another way and give it as --source."
            ) from None
    else:
        archive = Path(os.path.expanduser(source))
        require(archive.is_file(), f"There is no file {archive}. Give --source the archive, or its address.")
        _refuse_large(archive.stat().st_size)
    found = pooch.file_hash(str(archive), algorithm)
    require(
        found == expected,
        f"{source} is not the makers' {Path(entry.url).name}: its {algorithm} checksum is {found}, not {expected}. "
        "Nothing was unpacked. Try again, or give a good copy as --source.",
    )
    return archive


def _refuse_large(size: int) -> None:
    require(size <= archives.MAX_BYTES, f"The archive is over {archives.MAX_BYTES / 1e9:g} GB. Check --source.")


class _Bounded:
    """A progress bar as pooch drives one. It stops a download that announces, or reaches, too great a size."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._received, self.total = bar, 0, 0

    def update(self, size: int) -> None:
        self._received += size
        _refuse_large(max(self.total, self._received))
        self._bar.total = self.total
        self._bar.update(min(size, self.total - self._bar.n) if self.total else size)

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        self._bar.close()
