"""Data sets whose audio is packed: on the Hugging Face hub, in Parquet files or in WebDataset shards."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, walk
from ssl_ser.corpora.manifest import SPLIT_NAMES, standard_column
from ssl_ser.corpora.tedlium import NOT_SPEECH
from ssl_ser.errors import InputError, require, some
from ssl_ser.progress import progress_bar
from ssl_ser.storage import PARTIAL, atomically, cache_folder, remove, write_csv

_HUB = re.compile(r"hf:(?P<name>[\w.-]+/[\w.-]+)(@(?P<revision>[^:]+))?(:(?P<config>[^:]*)(:(?P<splits>[^:]+))?)?")
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_BUILDERS = {".parquet": "parquet", ".tar": "webdataset"}
_AUDIO_COLUMN = re.compile("audio|speech|sound|wav|flac|mp3|ogg|opus|^bytes$", re.IGNORECASE)


class Shard(NamedTuple):
    url: str  # or a local path
    size: int


def is_dataset(spec: str) -> bool:
    """A Parquet file of paths is a manifest, and a folder that holds any audio file is a folder of audio."""
    if spec.startswith("hf:"):
        return True
    if "://" in spec:
        return shard_suffix(spec) in _BUILDERS
    return any(shard_suffix(path) == ".tar" or _holds_audio(path) for path in _expand(spec))


def dataset_name(spec: str) -> str:
    """A short name for the corpus: that of the repository, the file, or the folder that holds the shards."""
    if hub := _HUB.fullmatch(spec):
        return hub["name"].partition("/")[2]
    path = Path(spec.partition("?")[0] if "://" in spec else spec)
    return next(part for part in (path.stem, *reversed(path.parent.parts)) if not re.search(r"[*?{\[]", part))


def shard_suffix(url: str) -> str:
    return os.path.splitext(url.partition("?")[0] if "://" in url else url)[1].lower()


def audio_column(schema: Any) -> str | None:
    """The Parquet column of encoded audio: plain bytes, or the pair of bytes and path that `datasets` writes."""
    import pyarrow as pa

    binary = (pa.binary(), pa.large_binary(), pa.binary_view())
    structs = [field for field in schema if pa.types.is_struct(field.type) and "bytes" in field.type.names]
    pairs = [field.name for field in structs if field.type["bytes"].type in binary]
    plain = [field.name for field in schema if field.type in binary]
    return next(iter([*filter(_AUDIO_COLUMN.search, pairs + plain), *pairs]), None)


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's file system for a URL or path, and the path within it. HTTP goes through the environment's proxy."""
    import fsspec

    return fsspec.url_to_fs(url, **({"client_kwargs": {"trust_env": True}} if url.startswith("http") else {}))


def training_shards(spec: str) -> list[Shard]:
    """The files to stream. Of a data set on the hub, those of the named splits, or else of the training splits."""
    with _explained(spec):
        if not spec.startswith("hf:"):
            return _measure(_files(spec))
        import datasets

        options, named = _hub_options(spec)
        files = datasets.load_dataset_builder(**options).config.data_files
        usual = [split for split in files if _standard_split(split) == "train" or len(files) == 1]
        urls = [url for split in _chosen(spec, named or usual, files) for url in files[split]]
        require(
            all(shard_suffix(url) in _BUILDERS for url in urls),
            f"{spec} is not stored as Parquet or as plain .tar shards, so it cannot be streamed. "
            f"Stream the hub's own conversion: hf:{options['path']}@refs/convert/parquet.",
        )
        return _measure(urls)


def fetch_dataset(spec: str) -> Path:
    """Unpack a data set into the cache, once, and return its manifest. Changed local shards are unpacked afresh."""
    files = [] if spec.startswith("hf:") else _files(spec)
    with _explained(spec):
        versions = [(os.path.getsize(file), os.path.getmtime(file)) for file in files if "://" not in file]
    key = hashlib.sha256(repr((spec, files, versions)).encode()).hexdigest()[:16]
    folder = cache_folder() / "datasets" / f"{dataset_name(spec)}-{key}"
    manifest = folder / f"{dataset_name(spec)}.csv"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not manifest.is_file():
            for abandoned in (folder, *folder.parent.glob(f".*-{key}.*{PARTIAL}")):
                remove(abandoned)
            with atomically(folder) as scratch, _explained(spec):
                _unpack(spec, _open_splits(spec, files), scratch / manifest.name)
    return manifest


@contextmanager
def _explained(spec: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # datasets, the hub's client, fsspec and pyarrow have no base class in common
        reason = " ".join(str(error).split())
        raise InputError(
            f"Cannot read {spec} ({type(error).__name__}: {reason}). Check the name and the connection. A data set on "
            "the hub is written hf:owner/name:config:split, and a gated one needs `hf auth login`."
        ) from None


def _expand(spec: str) -> list[str]:
    """The shards that a file, folder, glob, URL or range such as {000..099} stands for."""
    if not os.path.exists(spec) and (span := _RANGE.search(spec)):
        numbers = (str(number).zfill(len(span[1])) for number in range(int(span[1]), int(span[2]) + 1))
        return [file for own in numbers for file in _expand(spec[: span.start()] + own + spec[span.end() :])]
    paths = [os.path.expanduser(spec)]
    if "://" in spec and "*" in spec:
        system, pattern = file_system(spec)
        paths = [system.unstrip_protocol(path) for path in sorted(system.glob(pattern))]
    elif os.path.isdir(paths[0]):
        folder, paths = paths[0], []
        for parent, names in walk(folder):
            if any(shard_suffix(name) in AUDIO_SUFFIXES for name in names):
                return []
            paths += (os.path.join(parent, name) for name in names)
    elif "://" not in spec and not os.path.exists(paths[0]) and re.search(r"[*?\[]", spec):
        paths = sorted(glob.glob(paths[0], recursive=True))
    return [path for path in paths if shard_suffix(path) in _BUILDERS]


def _files(spec: str) -> list[str]:
    with _explained(spec):
        files = _expand(spec)
    require(files, f"{spec} has no .parquet or .tar files. Give the shards, or the folder that holds them.")
    return files


def _holds_audio(path: str) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            column = audio_column(file.schema_arrow)
            if column is None:
                return False
            first = next(file.iter_batches(16, columns=[column])).column(0) if _may_be_paths(file, column) else None
    except (pa.ArrowException, OSError):
        return False
    return first is None or any(cell and cell["bytes"] for cell in first.to_pylist())


def _may_be_paths(file: Any, column: str) -> bool:
    """`datasets` also writes pairs whose bytes are missing. Such a column is tiny, so looking at it costs nothing."""
    groups = [file.metadata.row_group(0)] if file.metadata.num_rows else []
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    return any(c.path_in_schema == f"{column}.bytes" and c.total_uncompressed_size < 2**16 for c in chunks)


def _measure(urls: list[str]) -> list[Shard]:
    def measure(url: str) -> Shard:
        system, path = file_system(url)
        size = system.size(path)
        require(size is not None, f"The server does not tell the size of {url}. Download it, and give its path.")
        return Shard(url, size)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(measure, urls))


def _hub_options(spec: str) -> tuple[dict[str, Any], list[str]]:
    hub = _HUB.fullmatch(spec)
    if hub is None:
        raise InputError(f"'{spec}' names no data set. Write hf:owner/name, or hf:owner/name@revision:config:split.")
    options = {"path": hub["name"], "name": hub["config"] or None, "revision": hub["revision"]}
    return options, hub["splits"].split("+") if hub["splits"] else []


def _chosen(spec: str, wanted: list[str], splits: Mapping[str, Any]) -> list[str]:
    require(
        wanted and all(split in splits for split in wanted),
        f"{spec} has the splits {some(splits)}. Name some of these, as in hf:owner/name:config:one+another.",
    )
    return list(dict.fromkeys(wanted))


def _standard_split(name: str) -> str | None:
    return SPLIT_NAMES.get(re.split(r"[^a-z]", name.lower())[0])


def _open_splits(spec: str, files: list[str]) -> dict[str, Any]:
    import datasets

    if not files:
        options, named = _hub_options(spec)
        splits = datasets.load_dataset(**options, streaming=True)
        return {split: splits[split] for split in _chosen(spec, named or list(splits), splits)}
    kinds = {shard_suffix(file) for file in files}
    require(len(kinds) == 1, f"{spec} has both Parquet and .tar files. Choose one kind, as in {spec}/*.tar.")
    by_split: dict[str, list[str]] = {}
    for file in files:
        split = _standard_split(Path(file).name) or _standard_split(Path(file).parent.name) or "other"
        by_split.setdefault(split, []).append(file if "://" in file else glob.escape(file))
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or reading one's own files is reported to a counter online
    locks = str(cache_folder() / "datasets" / "locks")
    return datasets.load_dataset(_BUILDERS[kinds.pop()], data_files=by_split, streaming=True, cache_dir=locks)


def _unpack(spec: str, splits: Mapping[str, Any], manifest: Path) -> None:
    # The hub calls an undivided data set `train`, and that must not stand in the way of a split by speaker.
    standard = {split: _standard_split(split) for split in splits}
    divided = None not in standard.values() and len(set(standard.values())) > 1
    rows: list[dict[str, object]] = []
    with progress_bar(f"Fetching {dataset_name(spec)}", 0, "clip") as bar:
        for split, dataset in splits.items():
            for content, suffix, cells in _rows(spec, dataset):
                path = Path(f"{len(rows) // 1000:04d}", f"{len(rows):07d}{suffix}")
                (manifest.parent / path).parent.mkdir(parents=True, exist_ok=True)
                (manifest.parent / path).write_bytes(content)
                given = {"path": path.as_posix()} | ({"split": standard[split]} if divided else {})
                rows.append(given | {"source_split": split} | _beside(given, cells))
                bar.update()
    require(rows, f"{spec} has no rows with audio. Choose another config or split.")
    header = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(manifest, [header, *([row.get(column) for column in header] for row in rows)])


def _beside(given: Mapping[str, object], cells: Mapping[str, object]) -> dict[str, object]:
    """Rename the columns that a manifest would take for one it already has, or for a span within the clip."""
    taken, renamed = {*given, "start", "end"}, {}
    for column in sorted(cells, key=lambda own: own != standard_column(own)):
        renamed[f"source_{column}" if standard_column(column) in taken else column] = cells[column]
        taken.add(standard_column(column))
    return renamed


def _rows(spec: str, dataset: Any) -> Iterator[tuple[bytes, str, dict[str, object]]]:
    """Each row's encoded audio, its suffix and its scalar cells."""
    import datasets

    features = dataset.features
    typed = [name for name, feature in features.items() if isinstance(feature, datasets.Audio)]
    column = typed[0] if typed else audio_column(features.arrow_schema)
    require(column, f"{spec} has no audio column among {some(features)}. Choose a data set or config that has one.")
    for name in typed:  # even Audio(decode=False) asks for torchcodec when its rows come from a .tar
        dataset = dataset.cast_column(name, {"bytes": datasets.Value("binary"), "path": datasets.Value("string")})
    classes = {name: own.names for name, own in features.items() if isinstance(own, datasets.ClassLabel)}
    for row in dataset.decode(False):
        audio = row.pop(column)
        for name, names in classes.items():
            row[name] = None if row[name] is None or row[name] < 0 else names[row[name]]
        if isinstance(sidecar := row.pop("json", None), dict):
            row |= sidecar
        cells: dict[str, object] = {
            name: " ".join(cell.split()) if isinstance(cell, str) else cell
            for name, cell in row.items()
            if isinstance(cell, str | int | float | None)
        }
        if NOT_SPEECH not in cells.values():
            yield *_encoded(audio), cells


def _encoded(audio: dict[str, Any] | bytes | None) -> tuple[bytes, str]:
    """Missing audio becomes an empty file, which the check of the corpus then names."""
    from datasets.utils.file_utils import xopen

    content, path = (audio.get("bytes"), audio.get("path") or "") if isinstance(audio, dict) else (audio, "")
    # A row may point to another file on the hub, but not to this machine's files or to other hosts.
    if not content and re.fullmatch(r"((zip|tar)://[^:]+::)?hf://datasets/((?!::).)+", path):
        with xopen(path, "rb") as file:
            content = file.read()
    suffix = shard_suffix(path.partition("::")[0])
    return content or b"", suffix if suffix in AUDIO_SUFFIXES else ".audio"
