"""A source of Parquet or WebDataset shards. Laid end to end, they are cut into blocks of equally many bytes.

So the shards' sizes are all that must be known in advance, and it does not matter how many or how uneven they are.
"""

import json
import os
import tarfile
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import accumulate, groupby
from typing import Any, BinaryIO, NamedTuple

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES
from ssl_ser.corpora.hub import audio_column, dataset_name, shard_suffix, training_shards
from ssl_ser.corpora.manifest import standard_column
from ssl_ser.corpora.tedlium import NOT_SPEECH
from ssl_ser.data.store import digest
from ssl_ser.data.streams.pieces import Item, Skip
from ssl_ser.data.streams.remote import BUFFER, open_shard
from ssl_ser.errors import require, some

BLOCK_BYTES = 2**23
_WHOLE_GROUP_BLOCKS = 4  # a larger row group is read in slices, to bound memory
_large_pages = threading.Lock()  # a page of a huge row group may hold a thousand clips, so threads take turns


class _Row(NamedTuple):
    name: str
    encoded: bytes
    cells: Mapping[str, Any]


class _Damage(NamedTuple):
    name: str
    reason: str
    size: int = 0


class Shards:
    window = 32
    searched_windows = 1

    def __init__(self, spec: str) -> None:
        self.spec, self._corpus, self._shards = spec, dataset_name(spec), training_shards(spec)
        empty = [shard.url for shard in self._shards if not shard.size]
        require(not empty, f"{spec} has empty files: {some(empty, 3)}. Download them again, or remove them.")
        self._starts = [0, *accumulate(shard.size for shard in self._shards)]
        self._blocks = -(-self._starts[-1] // BLOCK_BYTES)

    def __len__(self) -> int:
        return self._blocks

    def fingerprint(self) -> str:
        """Without the folder: on the hub that holds the commit, which changes even when only the card does."""
        return digest([(os.path.basename(shard.url.partition("?")[0]), shard.size) for shard in self._shards])

    def share(self, rank: int, world_size: int) -> range:
        """One run of blocks: taking turns could fall in step with the row groups, and leave a rank none."""
        return range(len(self) * rank // world_size, len(self) * (rank + 1) // world_size)

    def read(self, block: int) -> list[Item | Skip]:
        low, high = (self._starts[-1] * edge // len(self) for edge in (block, block + 1))
        entries: list[Item | Skip] = []
        for number in range(bisect_right(self._starts, low) - 1, bisect_right(self._starts, high - 1)):
            shard, offset = self._shards[number], self._starts[number]
            span = range(max(0, low - offset), min(shard.size, high - offset))
            rows = _tar_rows if shard_suffix(shard.url) == ".tar" else _parquet_rows
            with open_shard(shard) as file:
                for row in rows(file, shard.size, span):
                    name = f"{_lasting_name(shard.url)}#{row.name}"
                    if isinstance(row, _Damage):
                        entries.append(Skip("corrupt", name, row.reason, lost_bytes=row.size))
                    elif NOT_SPEECH not in row.cells.values():
                        entries.append(Item(name, self._corpus, self.spec, _speaker(row.cells), encoded=row.encoded))
        return entries

    def part_of_whole(self, blocks: int, items: Sequence[Item]) -> float:
        return 1 if blocks == len(self) else sum(len(item.encoded or b"") for item in items) / self._starts[-1]


def _lasting_name(url: str) -> str:
    """Without a hub's commit or a URL's signature, which change while the audio stays the same."""
    if url.startswith("hf://") and "@" in url:
        repository, _, rest = url.partition("@")
        return f"{repository}/{rest.partition('/')[2]}"
    return url.partition("?")[0] if "://" in url else url


def _names_speaker(column: str) -> bool:
    return standard_column(column) in ("speaker", "client_id")


def _speaker(cells: Mapping[str, Any]) -> str | None:
    return next(
        (str(cell) for column, cell in cells.items() if _names_speaker(column) and cell not in (None, "")), None
    )


def _parquet_rows(file: BinaryIO, size: int, span: range) -> Iterator[_Row | _Damage]:
    """The row groups, or slices of them, whose middle lies in the span."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(file, buffer_size=BUFFER, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        yield _Damage(f"byte {span.start}", f"the shard is damaged, or not Parquet ({error})", len(span))
        return
    audio, names = audio_column(table.schema_arrow), table.schema_arrow.names
    if audio is None:
        yield _Damage(f"byte {span.start}", f"none of the shard's columns holds audio bytes ({some(names)})", len(span))
        return
    columns = [audio, *(name for name in names if name == "text" or _names_speaker(name))]
    groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
    starts = [0, *accumulate(group.total_byte_size for group in groups)]
    first_rows = [0, *accumulate(group.num_rows for group in groups)]
    for number, group in enumerate(groups):
        slices = min(group.num_rows, -(-group.total_byte_size // (_WHOLE_GROUP_BLOCKS * BLOCK_BYTES)))
        middles = (starts[number] + group.total_byte_size * (own + 0.5) / slices for own in range(slices))
        if not (inside := [own for own, middle in enumerate(middles) if int(middle / starts[-1] * size) in span]):
            continue
        row = first_rows[number]
        first, last = (row + group.num_rows * edge // slices for edge in (inside[0], inside[-1] + 1))
        try:
            with _large_pages if slices > 4 else nullcontext():
                for batch in table.iter_batches(8, [number], columns, use_threads=False):
                    wanted = batch[max(0, first - row) : last - row].to_pylist()
                    for own, cells in enumerate(wanted, max(row, first)):
                        cell = cells.pop(audio)
                        yield _Row(str(own), (cell["bytes"] if isinstance(cell, dict) else cell) or b"", cells)
                    if (row := row + len(batch)) >= last:
                        break
        except (pa.ArrowException, OSError) as error:
            lost = (last - max(row, first)) * group.total_byte_size // group.num_rows
            yield _Damage(f"{max(row, first)}-{last - 1}", f"these rows are damaged ({str(error).strip()})", lost)


def _tar_rows(file: BinaryIO, size: int, span: range) -> Iterator[_Row | _Damage]:
    """The samples that belong to the span: runs of members whose names agree up to the first dot.

    A reader that starts in mid-file may miss its first member's long name, and so cannot tell whether the second
    begins a sample. A sample therefore belongs to the span that holds the header two before its own.
    """
    start = next(
        (place for place in range(-(-span.start // 512) * 512, span.stop, 512) if _is_header(file, place)), None
    )
    if start is None:
        if not span.start:
            yield _Damage("byte 0", "the shard is damaged, or not an uncompressed .tar", size)
        return
    damage: list[_Damage] = []
    members = _members(file, start, span, damage)
    for _, run in groupby(members, lambda own: _sample_key(own[1].name)):
        owner, first = next(run)
        if owner >= span.stop:
            break
        if owner in span:
            yield from _sample(file, [first, *(member for _, member in run)])
    yield from damage


def _is_header(file: BinaryIO, place: int) -> bool:
    file.seek(place)
    try:
        return bool(tarfile.TarInfo.frombuf(file.read(512), "utf-8", "surrogateescape"))
    except tarfile.HeaderError:
        return False


def _members(file: BinaryIO, start: int, span: range, damage: list[_Damage]) -> Iterator[tuple[int, tarfile.TarInfo]]:
    """Each member from `start` on, with the place of the header two before it. Gaps are added to `damage`."""
    headers = deque([-1 if span.start else 0] * 2, 2)
    expected = start if span.start else 0
    try:
        file.seek(start)
        with tarfile.TarFile(fileobj=file, ignore_zeros=True, encoding="utf-8") as archive:
            for member in archive:
                if (
                    member.offset != expected
                    and headers[1] in span
                    and file.seek(expected) >= 0
                    and any(file.read(512))
                ):
                    damage.append(_Damage(f"byte {expected}", "a member's header is damaged"))
                expected = archive.offset
                yield headers[0], member
                headers.append(member.offset_data - 512)
    except tarfile.TarError as error:
        if headers[1] in span:
            damage.append(_Damage(f"byte {expected}", f"the shard is damaged or cut short ({error})"))


def _sample_key(name: str) -> tuple[str, str]:
    folder, _, own = name.rpartition("/")
    return folder, own.removeprefix("._").partition(".")[0]


def _sample(file: BinaryIO, members: list[tarfile.TarInfo]) -> Iterator[_Row]:
    contents, cells = {}, dict[str, Any]()
    for member in members:
        suffix = os.path.splitext(member.name)[1].lower()
        if (
            member.isfile()
            and suffix in (*AUDIO_SUFFIXES, ".json")
            and not os.path.basename(member.name).startswith(".")
        ):
            file.seek(member.offset_data)
            content = file.read(member.size)
            if suffix == ".json":
                cells |= _sidecar(content)
            else:
                contents[member.name] = content
    return (_Row(name, content, cells) for name, content in contents.items())


def _sidecar(content: bytes) -> dict[str, Any]:
    try:
        cells = json.loads(content)
    except ValueError:  # the audio is of use without it
        return {}
    return cells if isinstance(cells, dict) else {}
