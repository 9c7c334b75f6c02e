"""Mixing, shuffling, sharing among ranks (pitfall 22) and resuming (pitfall 24)."""

import io
import json
import pickle
import random
import subprocess
import sys
from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
import torch

from ssl_ser.data.audio import read_audio
from ssl_ser.data.streams.pieces import Cutter
from ssl_ser.data.streams.sources import Windows
from ssl_ser.errors import InputError
from tests.data.streams.packed import flat, noise, rows, stream_of, take, write_folder, write_source

KINDS = ("folder", "parquet", "tar")


def saved(stream):
    buffer = io.BytesIO()
    torch.save(stream.state_dict(), buffer)
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)


def test_a_batch_is_packed_audio_without_labels(tmp_path):
    spec = write_folder(tmp_path / "talk", rows(30))
    for batch in islice(stream_of(spec), 5):
        assert 48000 - 12800 < len(batch.audio.samples) <= 48000
        assert batch.indices == [-1] * len(batch.clips) and batch.cached == [False] * len(batch.clips)
        for clip, wave in zip(batch.clips, batch.audio.waveforms(), strict=True):
            assert (clip.corpus, clip.origin, clip.label, clip.samples) == ("talk", spec, None, len(wave))
            assert np.array_equal(clip.read(), wave)


@pytest.mark.parametrize("seed", range(20))
def test_windows_hold_each_block_once(seed):
    rng = random.Random(seed)
    blocks, size = range(rng.randint(0, 3), rng.randint(4, 500), rng.randint(1, 3)), rng.randint(1, 40)
    windows = Windows(blocks, size, [seed])
    groups = [windows[number] for number in range(len(windows))]
    assert sorted(block for group in groups for block in group) == list(blocks)
    assert all(0 < len(group) <= size for group in groups)


@pytest.mark.parametrize("kind", KINDS)
def test_each_pass_is_a_fresh_shuffle_of_everything(kind, tmp_path, small_windows):
    spec = write_source(kind, tmp_path, rows(100), (10, 70))
    clips = flat(take(stream_of(spec), 50))
    count = len({clip.content for clip in clips})
    first, second = clips[:count], clips[count : 2 * count]
    assert count >= 85 and first != second
    assert len({clip.content for clip in first}) == len({clip.content for clip in second}) == count
    voices = [clip.speaker or clip.path.split("/")[-2] for clip in first]
    assert sum(one == other for one, other in pairwise(voices)) < 0.3 * count
    assert flat(take(stream_of(spec, seed=1), 3))[:8] != first[:8]


def test_sources_mix_by_share_of_audio(tmp_path):
    short = write_folder(tmp_path / "short", rows(20))
    long = write_folder(tmp_path / "long", [(f"l{i}", noise(100 + i, 3), "s") for i in range(13)])

    def share(weights):
        clips = flat(take(stream_of(short, long, weights=weights), 30))
        return sum(clip.samples for clip in clips if clip.corpus == "short") / sum(clip.samples for clip in clips)

    assert share([3, 1]) == pytest.approx(0.75, abs=0.02)
    assert share(None) == pytest.approx(13 / 52, abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_all_of_a_long_recording_is_used(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("ssl_ser.data.streams.order._HEAVY_BYTES", 1000)
    audio = noise(0, 20.3)
    stream = stream_of(write_source(kind, tmp_path, [("long", audio, "s")]))
    (held,) = stream.sample(5, held_out=True)
    waves = {
        clip.start or 0: wave
        for b in islice(stream, 7)
        for clip, wave in zip(b.clips, b.audio.waveforms(), strict=True)
    }
    assert len(waves) == 20 and max(map(len, waves.values())) <= 16000
    parts = [waves[start].numpy() for start in sorted(waves)] + [read_audio(held.path, held.start, held.end)]
    assert np.array_equal(np.sort(np.concatenate(parts)), np.sort(read_audio(audio)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("ranks", "cuts"), [(2, ()), (3, (3, 20)), (8, (3, 20))])
def test_ranks_get_disjoint_items_about_equally_often(kind, ranks, cuts, tmp_path, small_windows):
    spec = write_source(kind, tmp_path, rows(100, speakers=50), cuts)
    streams = [stream_of(spec, rank=rank, world_size=ranks) for rank in range(ranks)]
    counts = [Counter(clip.content for clip in flat(take(stream, 72 // ranks))) for stream in streams]
    everyone = sum(counts, Counter())
    assert len(everyone) == sum(map(len, counts)) >= 90
    assert min(everyone.values()) >= 2 and max(everyone.values()) <= 6
    assert len({stream.batches_a_pass(1000) for stream in streams}) == 1


def test_ranks_share_one_long_recording(tmp_path):
    spec = write_folder(tmp_path, [("long", noise(0, 64), "s"), *rows(2)])
    first, second = ({str(clip) for clip in flat(take(stream_of(spec, rank=r, world_size=2), 12))} for r in (0, 1))
    assert not first & second and abs(len(first) - len(second)) <= 2


@pytest.mark.parametrize("kind", KINDS)
def test_more_ranks_than_items_does_not_hang(kind, tmp_path):
    spec = write_source(kind, tmp_path, [*rows(3), ("bad", b"?", "s"), ("short", noise(9, 0.1), "s")])
    assert all(len(take(stream_of(spec, rank=rank, world_size=6), 3)) == 3 for rank in range(6))


def test_two_gloo_ranks_with_two_workers_each(tmp_path):
    own = [(name, noise(i, 0.2) if i % 9 == 0 else audio, who) for i, (name, audio, who) in enumerate(rows(80))]
    specs = [write_source("parquet", tmp_path / "uneven", own, (4, 25)), write_source("tar", tmp_path / "single", own)]
    command = [sys.executable, "-m", "tests.data.streams.on_each_rank", tmp_path, *specs]
    subprocess.run(command, check=True, timeout=300)
    for first, second in zip(*(json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)), strict=True):
        assert not set(first["names"]) & set(second["names"]) and len({*first["names"], *second["names"]}) >= 60
        assert first["same"] and second["same"] and first["skipped"]["filtered"] and second["skipped"]["filtered"]


@pytest.fixture
def mixture(tmp_path):
    own = [*rows(58), ("bad", b"?", "s9"), ("long", noise(99, 4), "s9")]
    return [write_source(kind, tmp_path / kind, own, (7,)) for kind in KINDS]


def test_two_resumes_equal_an_unbroken_run_whatever_the_workers(mixture, small_windows):
    unbroken = stream_of(*mixture)
    expected, taken, state = take(unbroken, 60), [], None
    for workers, batches in ((0, 13), (2, 30), (1, 17)):
        stream = stream_of(*mixture, workers=workers)
        if state:
            stream.load_state_dict(state)
        taken += take(stream, batches)
        next(iter(stream))  # read ahead, and never trained on
        state = saved(stream)
        stream.close()
    assert taken == expected
    assert stream.skipped == unbroken.skipped and stream.skipped["corrupt"] >= 3


@pytest.mark.parametrize("seed", range(3))
def test_iterating_again_goes_on_after_the_last_consumed_batch(seed, mixture, small_windows):
    rng, stream, taken = random.Random(seed), stream_of(*mixture), []
    for _ in range(6):
        read = list(islice(stream, rng.choice([1, 2, 3, 11])))
        for batch in read[: rng.randint(0, len(read))]:
            stream.consume()
            taken.append(batch.clips)
    assert taken + take(stream, 2) == take(stream_of(*mixture), len(taken) + 2)


def test_neither_an_epoch_nor_a_resume_replays_the_data(tmp_path, small_windows, monkeypatch):
    spec = write_folder(tmp_path, rows(60))
    stream, resumed = stream_of(spec), stream_of(spec)
    take(stream, 40)
    resumed.load_state_dict(saved(stream))
    decoded, decode = [], Cutter.decode
    monkeypatch.setattr(Cutter, "decode", lambda self, piece: decoded.append(piece) or decode(self, piece))
    assert take(stream, 1) == take(resumed, 1)
    assert len(decoded) <= 16


def test_the_stream_leaves_the_random_state_alone_and_can_be_sent_to_a_spawned_worker(mixture):
    stream, before = stream_of(*mixture), torch.get_rng_state()
    take(stream, 1)
    assert torch.equal(before, torch.get_rng_state())
    start = stream._last.positions
    assert next(pickle.loads(pickle.dumps(stream._order)).plans(start)) == next(stream._order.plans(start))


def test_a_position_that_no_longer_fits_is_refused(tmp_path):
    spec = write_folder(tmp_path, rows(10))
    state = saved(stream_of(spec))
    for options, cause in (({"seed": 1}, "seed"), ({"world_size": 2}, "processes"), ({"crop": 9000}, "longest piece")):
        with pytest.raises(InputError, match=cause):
            stream_of(spec, **options).load_state_dict(state)
    with pytest.raises(InputError, match="format 99"):
        stream_of(spec).load_state_dict(state | {"format_version": 99})
    write_folder(tmp_path, rows(1, first=50))
    with pytest.raises(InputError, match="the files of"):
        stream_of(spec).load_state_dict(state)
