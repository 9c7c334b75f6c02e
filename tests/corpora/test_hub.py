import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssl_ser.corpora import hub
from ssl_ser.corpora.hub import fetch_dataset, is_dataset
from ssl_ser.corpora.manifest import read_manifest
from ssl_ser.errors import InputError
from tests.data.streams.packed import noise, rows, serving, write_folder, write_parquet, write_tar

CARD = """---
configs:
- config_name: clean
  data_files:
  - {split: train.100, path: clean/train-*}
  - {split: test, path: clean/test-*}
- config_name: other
  data_files:
  - {split: train, path: other/*}
---
"""
ON_THE_HUB = """
import json, datasets
datasets.config.USE_PARQUET_EXPORT = False  # that service lives on a host of its own
from ssl_ser.corpora.hub import fetch_dataset
from ssl_ser.errors import InputError
from tests.data.streams.packed import flat, stream_of, take

def attempt(spec):
    try:
        return sorted({clip.path for clip in flat(take(stream_of(spec, workers=spec.endswith("clean")), 4))})
    except InputError as error:
        return str(error)

specs = ["name:clean", "name:clean:test", "name:clean:dev", "name", "missing"]
print(json.dumps([str(fetch_dataset("hf:owner/name:clean")), *(attempt(f"hf:owner/{spec}") for spec in specs)]))
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setitem(sys.modules, "torchcodec", None)


def write_labelled(path, first=0, count=6):
    import datasets

    text, classes = datasets.Value("string"), datasets.ClassLabel(names=["sad", "happy"])
    features = datasets.Features(audio=datasets.Audio(), emotion=classes, file=text, speaker_id=text, start=text)
    table = [
        {"audio": {"bytes": noise(i), "path": "../x.wav"}, "emotion": i % 3 - 1, "speaker_id": f"0{i}", "start": "99"}
        for i in range(first, first + count)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(table, features.arrow_schema), path)
    return str(path)


def test_what_counts_as_a_data_set(tmp_path):
    shard, archive = write_parquet(tmp_path / "p" / "a.parquet", rows(4)), write_tar(tmp_path / "t" / "0.tar", rows(1))
    packed = [shard, archive, tmp_path / "p", tmp_path / "*" / "*.tar", tmp_path / "t" / "{0..0}.tar"]
    assert all(is_dataset(str(spec)) for spec in [*packed, "hf:a/b:c:d", "https://example.invalid/a.parquet?key=1"])
    pq.write_table(pa.table({"path": ["a.wav"], "md5": [b"0"]}), tmp_path / "paths.parquet")
    pointers = pa.array([{"bytes": None, "path": "a.wav"}], pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    pq.write_table(pa.table({"audio": pointers}), tmp_path / "pointers.parquet")
    write_folder(tmp_path / "t", rows(1))
    others = ["paths.parquet", "pointers.parquet", "t", "labels.csv", "missing"]
    assert not any(is_dataset(str(tmp_path / name)) for name in others)


def test_fetching_keeps_audio_class_names_columns_and_splits(tmp_path):
    for first, split in ((0, "train"), (6, "dev")):
        write_labelled(tmp_path / "set" / f"{split}-00000.parquet", first)
    manifest = fetch_dataset(str(tmp_path / "set"))
    found = {int(own.speaker): own for own in read_manifest(manifest)}
    assert sorted(found) == list(range(12)) and manifest.stem == "set"
    for i, own in found.items():
        assert (own.label, own.split) == ([None, "sad", "happy"][i % 3], "train" if i < 6 else "validation")
        assert own.start is None and own.targets["source_start"] == "99"
        assert Path(own.path).read_bytes() == noise(i) and Path(own.path).is_relative_to(manifest.parent)


def test_an_undivided_data_set_is_left_to_be_split_by_speaker(tmp_path):
    found = read_manifest(fetch_dataset(write_tar(tmp_path / "train.tar", rows(6, speakers=3))))
    assert [(own.speaker, own.split) for own in found] == [(f"s{i // 2}", None) for i in range(6)]


def test_fetching_happens_once_and_is_all_or_nothing(tmp_path, monkeypatch):
    spec, opened, open_splits = write_labelled(tmp_path / "once.parquet"), [], hub._open_splits
    with monkeypatch.context() as patch, pytest.raises(InputError, match="ZeroDivisionError"):
        patch.setattr(hub, "write_csv", lambda *arguments: 1 / 0)
        fetch_dataset(spec)
    assert not [path for path in (hub.cache_folder() / "datasets").glob("*once-*") if path.is_dir()]
    monkeypatch.setattr(hub, "_open_splits", lambda *arguments: opened.append(1) or open_splits(*arguments))
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(fetch_dataset, [spec] * 3))) == len(opened) == 1
    write_labelled(tmp_path / "once.parquet", count=2)
    assert len(read_manifest(fetch_dataset(spec))) == 2


@pytest.mark.parametrize("path", ["{}", "file://{}", "hf://datasets/a/b::file://{}"])
def test_a_row_cannot_point_outside_the_hub(path, tmp_path):
    (tmp_path / "own.wav").write_bytes(noise(0))
    assert hub._encoded({"bytes": None, "path": path.format(tmp_path / "own.wav")})[0] == b""


def test_a_malformed_name_is_explained():
    with pytest.raises(InputError, match="Write hf:owner/name"):
        fetch_dataset("hf:name")


def test_streaming_and_fetching_from_a_hub(tmp_path):
    for first, name in ((0, "clean/train-0"), (6, "clean/train-1"), (12, "clean/test-0"), (18, "other/0")):
        write_labelled(tmp_path / "repository" / f"{name}.parquet", first)
    (tmp_path / "repository" / "README.md").write_text(CARD)
    with serving(tmp_path / "repository") as server:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "home"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        done = subprocess.run([sys.executable, "-c", ON_THE_HUB], env=environment, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    manifest, train, test, no_split, no_config, no_name = json.loads(done.stdout)
    assert [own.split for own in read_manifest(Path(manifest))] == ["train"] * 12 + ["test"] * 6
    assert len(train) == 11 and all(name.startswith("hf://datasets/owner/name/clean/train-") for name in train)
    assert len(test) == 5 and all("/clean/test-0.parquet#" in name for name in test)
    assert "has the splits train.100, test" in no_split and "'clean', 'other'" in no_config
    assert "Cannot read hf:owner/missing" in no_name
