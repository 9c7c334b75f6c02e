"""Bad items and bad connections (pitfall 30), and audio that must not be trained on."""

import itertools
import shutil
from pathlib import Path

import pytest

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.clips import Clip, survey
from ssl_ser.data.store import TensorStore
from ssl_ser.data.streams import remote
from ssl_ser.errors import InputError
from tests.data.streams.packed import flat, noise, rows, serving, stream_of, take, write_folder, write_source

KINDS = ("folder", "parquet", "tar")


@pytest.mark.parametrize("kind", KINDS)
def test_a_corrupt_item_is_named_once_counted_and_skipped(kind, tmp_path, warnings):
    cut_short = noise(7, 0.9, format="FLAC")[:9000]  # its header is sound
    own = [
        ("junk", b"not audio", "s0"),
        ("half", cut_short, "s0"),
        ("brief", noise(8, 0.3), "s0"),
        *rows(9, speakers=1),
    ]
    stream = stream_of(write_source(kind, tmp_path, own))
    passes = len(flat(take(stream, 30))) / 8
    assert stream.skipped["corrupt"] == pytest.approx(2 * passes, abs=2)
    assert stream.skipped["filtered"] == pytest.approx(passes, abs=1)
    names = ("0.parquet#0:", "0.parquet#1:") if kind == "parquet" else ("junk.wav:", "half.wav:")
    assert [warnings.text.count(name) for name in names] == [1, 1]


@pytest.mark.parametrize("workers", [0, 1])
def test_too_many_corrupt_items_stop_the_stream_with_one_message(workers, tmp_path):
    spec = write_folder(tmp_path, rows(12) + [(f"bad{i}", b"?", "s0") for i in range(6)])
    with pytest.raises(InputError, match=r"^Too many items .* are corrupt(.|\n)*bad\d\.wav") as caught:
        take(stream_of(spec, workers=workers), 10)
    assert "Traceback" not in str(caught.value)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_source_that_vanishes_stops_the_stream(workers, tmp_path):
    stream = stream_of(write_folder(tmp_path / "gone", rows(3)), workers=workers)
    stream.batches_a_pass(1)
    shutil.rmtree(tmp_path / "gone")
    with pytest.raises(InputError, match=r"^\S+gone has no audio left"):
        take(stream, 1)


@pytest.mark.parametrize(
    ("audio", "reason"), [(b"?", "not audio"), (noise(0, 0.2), "shorter than")], ids=["bad", "brief"]
)
def test_a_source_with_nothing_usable_is_refused(audio, reason, tmp_path):
    with pytest.raises(InputError, match=f"no audio to train on.*{reason}"):
        take(stream_of(write_folder(tmp_path, [("one", audio, "s")])), 1)


def test_a_damaged_tar_gives_up_only_the_damaged_members(tmp_path, warnings):
    shard = Path(write_source("tar", tmp_path, rows(40, speakers=1)), "0.tar")
    content = shard.read_bytes()
    shard.write_bytes(content.replace(b"c0010.wav", b"x0010.wav")[: content.index(b"c0039.wav") + 2000])
    stream = stream_of(shard)
    assert len({clip.path for clip in flat(take(stream, 12))}) + len(stream.sample(9, held_out=True)) == 38
    assert "header is damaged" in warnings.text and "cut short" in warnings.text


@pytest.mark.parametrize("kind", ["parquet", "tar"])
def test_a_broken_shard_is_skipped_unless_it_is_much_of_the_source(kind, tmp_path, warnings):
    spec, broken = write_source(kind, tmp_path, rows(30)), tmp_path / f"broken.{kind}"
    broken.write_bytes(b"<html>" * 1000)
    assert take(stream_of(spec), 8) and f"{broken}#byte 0" in warnings.text
    broken.write_bytes(b"<html>" * 50_000)
    with pytest.raises(InputError, match=rf"Too much of(.|\n)*broken\.{kind}"):
        take(stream_of(spec), 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("longest", [None, 5 * 16000])
def test_excluded_audio_is_dropped_even_when_it_would_be_cut(kind, longest, tmp_path, warnings):
    secret = [("short", noise(50), "s0"), ("long", noise(51, 5, 8000), "s0")]
    write_folder(tmp_path / "test", secret)
    unread = [Clip.unread(Utterance(path=str(path), corpus="test")) for path in (tmp_path / "test").rglob("*.wav")]
    exclude = {clip.content for clip in survey(unread, TensorStore(tmp_path, 0))}
    spec = write_source(kind, tmp_path / "all", secret + rows(9, speakers=1))
    stream = stream_of(spec, exclude=exclude, longest_excluded=longest)
    clips = flat(take(stream, 30))
    assert len({str(clip) for clip in clips}) == 8 and all(clip.end is None for clip in clips)
    assert not exclude & {clip.content for clip in clips}
    assert stream.skipped["excluded"] == pytest.approx(2 * len(clips) / 8, abs=2)
    assert warnings.text.count("validation or test data") == 2
    assert len(stream.sample(99, held_out=False)) == 8


def test_excluded_audio_does_not_count_towards_a_source_s_share(tmp_path):
    own, other = write_folder(tmp_path / "own", rows(40)), write_folder(tmp_path / "other", rows(20, first=100))
    exclude = set(sorted({clip.content for clip in flat(take(stream_of(own), 10))})[:20])
    clips = flat(take(stream_of(own, other, weights=[1, 1], exclude=exclude), 40))
    share = sum(clip.samples for clip in clips if clip.corpus == "own") / sum(clip.samples for clip in clips)
    assert share == pytest.approx(0.5, abs=0.04)


def test_neither_exclusions_nor_the_budget_release_held_out_audio(tmp_path):
    spec = write_folder(tmp_path, rows(10))
    (held,) = stream_of(spec, budget=float("inf")).sample(5, held_out=True)
    assert stream_of(spec, budget=100).sample(5, held_out=True) == [held]
    contents = {clip.content for clip in survey([Clip.unread(held)], TensorStore(tmp_path, 0))}
    stream = stream_of(spec, exclude=contents)
    (other,) = stream.sample(5, held_out=True)
    clips = flat(take(stream, 6))
    assert len({held.path, other.path, *(clip.path for clip in clips)}) == len({clip.path for clip in clips}) + 2 == 10
    with pytest.raises(InputError, match="has no audio left"):
        take(
            stream_of(
                spec, exclude={c.content for c in [*clips, *survey([Clip.unread(other)], TensorStore(tmp_path, 0))]}
            ),
            1,
        )


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PAUSES", (0,) * 5)
    monkeypatch.setattr(remote, "BUFFER", 2**17)
    with serving(tmp_path) as server:
        yield server


@pytest.mark.parametrize(("kind", "workers"), [("parquet", 0), ("tar", 1)])
def test_dropped_connections_are_retried_and_change_nothing(kind, workers, server, tmp_path):
    write_source(kind, tmp_path, rows(30), (8,))
    spec = f"{server.url}/{{0..1}}.{kind}"
    expected, requests = take(stream_of(spec), 10), itertools.count()
    server.drops = lambda: next(requests) % 3 == 0
    stream = stream_of(spec, workers=workers)
    assert take(stream, 10) == expected and not any(stream.skipped.values()) and next(requests) > 6
    stream.close()


@pytest.mark.parametrize("kind", ["parquet", "tar"])
def test_a_lost_server_stops_the_stream_and_loses_no_place(kind, server, tmp_path):
    write_source(kind, tmp_path, rows(30))
    stream = stream_of(f"{server.url}/0.{kind}")
    taken = take(stream, 2)
    stream.close()
    server.drops = lambda: True
    with pytest.raises(InputError, match=rf"^Cannot read http\S+0\.{kind}"):
        take(stream, 1)
    server.drops = lambda: False
    assert taken + take(stream, 2) == take(stream_of(f"{server.url}/0.{kind}"), 4)


def test_a_server_without_byte_ranges_or_the_file_is_explained(server, tmp_path):
    write_source("parquet", tmp_path, rows(30))
    server.ranges = False
    with pytest.raises(InputError, match="does not serve byte ranges"):
        take(stream_of(f"{server.url}/0.parquet"), 1)
    with pytest.raises(InputError, match=r"Cannot read \S+1\.parquet"):
        stream_of(f"{server.url}/1.parquet")
