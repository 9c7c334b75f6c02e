"""Formats without FFmpeg or torchcodec (pitfall 29), shards cut anywhere, and the held-out audio."""

import random
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from ssl_ser.data.audio import read_audio
from ssl_ser.data.streams import always_streamed, shards
from ssl_ser.data.streams.pieces import SHORTEST, Cutter, Item, Piece
from ssl_ser.errors import InputError
from tests.data.streams.packed import (
    flat,
    noise,
    rows,
    stream_of,
    take,
    write_folder,
    write_parquet,
    write_source,
    write_tar,
)
from tests.tiny import write_rows

KINDS = ("folder", "parquet", "tar")


def waves_of(utterances):
    return {read_audio(own.path, own.start, own.end).tobytes() for own in utterances}


@pytest.mark.parametrize("kind", KINDS)
def test_common_formats_need_no_ffmpeg_or_torchcodec(kind, tmp_path, monkeypatch):
    for module in ("av", "torchcodec"):
        monkeypatch.setitem(sys.modules, module, None)
    own = [(name, noise(0, 0.7, 22050, name), "s") for name in ("WAV", "FLAC", "MP3", "OGG", "NIST")]
    stream = stream_of(write_source(kind, tmp_path, own))
    assert len({clip.path for clip in flat(take(stream, 3))}) + len(stream.sample(5, held_out=True)) == 5
    assert not any(stream.skipped.values())


@pytest.mark.parametrize("seed", range(12))
def test_blocks_hold_each_row_once_wherever_they_are_cut(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(shards, "BLOCK_BYTES", rng.choice([300, 1100, 5000]))
    own = [(f"{'é' * rng.choice([0, 120])}{i}", rng.randbytes(rng.randint(1, 3000)), f"s{i}") for i in range(30)]
    first, second = sorted(rng.sample(range(1, 30), 2))
    write_parquet(tmp_path / "0.parquet", own[:first], group=rng.choice([1, 3, 100]))
    write_tar(tmp_path / "1.tar", own[first:second], format=tarfile.PAX_FORMAT)
    write_tar(tmp_path / "2.tar", own[second:], format=tarfile.GNU_FORMAT)
    source = shards.Shards(str(tmp_path))
    items = [item for block in range(len(source)) for item in source.read(block)]
    assert [(item.encoded, item.speaker) for item in items] == [row[1:] for row in own]
    assert len({item.path for item in items}) == 30


@pytest.mark.parametrize("seed", range(15))
def test_pieces_cover_an_item_and_keep_to_the_crop(seed):
    rng = random.Random(seed)
    crop, rate = rng.randint(2 * SHORTEST + 4, 30000), rng.choice([8000, 16000, 22050, 44100])
    start, end = rng.choice([(None, None), (0.25, 1.9)])
    item = Item("row", "c", "o", None, start, end, encoded=noise(seed, rng.uniform(2, 5), rate))
    cutter = Cutter(crop, (), None)
    pieces = cutter.cut(item)
    assert [piece.start for piece in pieces] + [end] == [start] + [piece.end for piece in pieces]
    for piece in pieces:
        assert abs(len(wave := read_audio(item.encoded, piece.start, piece.end)) - piece.samples) <= 1
        assert len(wave) <= crop and np.array_equal(cutter.decode(piece).wave, wave)


def test_a_short_crop_drops_only_the_tail():
    pieces = Cutter(9600, (), None).cut(Item("row", "c", "o", encoded=noise(0, 0.7)))
    assert [isinstance(piece, Piece) and piece.samples for piece in pieces] == [9600, False]


def test_a_manifest_streams_its_spans_without_their_labels(tmp_path):
    (tmp_path / "call.wav").write_bytes(noise(0, 10))
    spans = [{"path": "call.wav", "start": i, "end": i + 0.75, "speaker": f"p{i}", "label": "sad"} for i in range(10)]
    clips = flat(take(stream_of(write_rows(tmp_path / "calls.csv", spans)), 3))
    assert {(clip.corpus, clip.label, clip.samples) for clip in clips} == {("calls", None, 12000)}
    assert len({clip.speaker for clip in clips}) == 9 and all(clip.speaker == f"p{clip.start:g}" for clip in clips)


def test_a_manifest_s_channel_and_encoding_are_honoured(tmp_path):
    sides = np.random.default_rng(0).uniform(-0.5, 0.5, (40000, 2))
    soundfile.write(tmp_path / "call.ulaw", sides, 8000, "ULAW", format="RAW")
    stream = stream_of(write_rows(tmp_path / "calls.csv", [{"path": "call.ulaw", "channel": 1, "raw": "ulaw:8000:2"}]))
    batch = next(iter(stream))
    for clip, wave in zip(batch.clips, batch.audio.waveforms(), strict=True):
        assert np.array_equal(wave, read_audio(clip.path, clip.start, clip.end, 1, "ulaw:8000:2"))
    assert [(own.channel, own.raw) for own in stream.sample(1, held_out=True)] == [(1, "ulaw:8000:2")]


def test_plain_bytes_stream_and_the_gaps_between_talks_do_not(tmp_path):
    table = {"wav": [noise(i) for i in range(3)], "text": ["a", "ignore_time_segment_in_scoring", "b"]}
    pq.write_table(pa.table(table), tmp_path / "ted.parquet")
    stream = stream_of(tmp_path / "ted.parquet")
    found = stream.sample(9, held_out=True) + stream.sample(9, held_out=False)
    assert waves_of(found) == {read_audio(noise(i)).tobytes() for i in (0, 2)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [5, 100])
def test_held_out_audio_is_never_trained_on(kind, count, tmp_path, small_windows):
    spec = write_source(kind, tmp_path, rows(count, speakers=count // 5))
    before = sorted(tmp_path.rglob("*"))
    stream = stream_of(spec)
    held, training = stream.sample(50, held_out=True), stream.sample(30, held_out=False)
    assert 1 <= len(held) <= count / 5 and len(training) == min(30, count - 1)
    assert held == stream_of(spec, seed=5, rank=1, world_size=2).sample(50, held_out=True)
    clips = flat(take(stream, count // 2))
    heard = {
        wave.numpy().tobytes()
        for _, batch in zip(range(count // 2), stream, strict=False)
        for wave in batch.audio.waveforms()
    }
    assert not waves_of(held) & heard and waves_of(training) <= heard
    if kind != "folder" and count == 100:
        assert not {own.speaker for own in held} & {clip.speaker for clip in clips}
    assert held == stream.sample(50, held_out=True) and sorted(tmp_path.rglob("*")) == before


def test_a_sample_is_spread_over_sources_and_speakers(tmp_path):
    large = write_parquet(tmp_path / "large.parquet", rows(100))
    small = write_folder(tmp_path / "small", rows(5, first=200))
    assert {own.corpus for own in stream_of(large, small, weights=[99, 1]).sample(2, False)} == {"large", "small"}
    found = stream_of(large, small, weights=[1, 1]).sample(20, held_out=False)
    assert len(found) == 20 and len({own.speaker for own in found if own.corpus == "large"}) == 9


@pytest.mark.parametrize("kind", KINDS)
def test_batches_a_pass_is_about_right(kind, tmp_path, small_windows):
    stream = stream_of(write_source(kind, tmp_path, rows(120)))
    clips = flat(take(stream, stream.batches_a_pass(1000)))
    assert 90 <= len(clips) <= 140 and stream.batches_a_pass(7) == 7


def test_what_is_always_streamed(tmp_path):
    assert all(map(always_streamed, ["librispeech:/a", "tedlium:/a", "hf:a/b", write_tar(tmp_path / "a.tar", rows(1))]))
    assert not any(map(always_streamed, ["emodb:/a", write_folder(tmp_path / "clips", rows(1))]))


@pytest.mark.parametrize("spec", ["{}", "{}/none", "{}/none.tar", "{}/*.parquet", "librispeech:{}", "tedlium:{}/none"])
def test_a_missing_or_empty_source_is_refused_at_once(spec, tmp_path):
    with pytest.raises(InputError, match=Path(tmp_path).name):
        stream_of(spec.format(tmp_path))


@pytest.mark.parametrize("options", [{"weights": [1, 2]}, {"weights": [0]}, {"weights": [np.nan]}, {"crop": 7999}])
def test_bad_options_are_named(options, tmp_path):
    with pytest.raises(InputError, match=r"--data\.(stream_weights|crop_seconds)"):
        stream_of(write_folder(tmp_path, rows(2)), **options)
