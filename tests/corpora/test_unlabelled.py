"""LibriSpeech and TED-LIUM in their own layouts, read and streamed (pitfall 29)."""

import numpy as np
import pytest
import soundfile

from ssl_ser.corpora.librispeech import read_librispeech
from ssl_ser.corpora.tedlium import read_tedlium
from ssl_ser.errors import InputError
from tests.data.streams.packed import flat, noise, stream_of, take

STM = """;; a comment
{0} 1 inter_segment_gap 0 0.4 <o,,unknown> ignore_time_segment_in_scoring
{0} 1 {0} 0.40 1.10 <o,f0,female> some words <sil> for(2) you

{0} 1 {0} 1.05 2 <F0_M> more
"""


def write_talk(folder, name):
    for kind in ("sph", "stm"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    wave = np.random.default_rng(list(name.encode())).uniform(-0.5, 0.5, 32000)
    soundfile.write(folder / "sph" / f"{name}.sph", wave, 16000, "PCM_16", "BIG", "NIST")
    (folder / "stm" / f"{name}.stm").write_text(STM.format(name))
    return wave


def test_librispeech_from_its_root_or_a_subset(tmp_path):
    (tmp_path / "SPEAKERS.TXT").write_text("; ID | SEX\n19   | F | dev-clean | 25.1 | A\n60 | M | test | 2 | |B|C\n")
    for subset, speaker in (("dev-clean", 19), ("test-clean", 60)):
        chapter = tmp_path / subset / str(speaker) / "7"
        chapter.mkdir(parents=True)
        for name in ("0000.flac", "0001.flac", "0001.wav"):
            (chapter / f"{speaker}-7-{name}").write_bytes(noise([speaker, *name.encode()], format="FLAC"))
        for clutter in (f"{speaker}-7.trans.txt", f"._{speaker}-7-0000.flac", f"{speaker}-7-0000.txt"):
            (chapter / clutter).touch()
    (tmp_path / "again").symlink_to(tmp_path)
    found = [(own.speaker, own.targets["sex"], own.path[-9:]) for own in read_librispeech(tmp_path)]
    assert found == [(*who, name) for who in (("19", "female"), ("60", "male")) for name in ("0000.flac", "0001.flac")]
    assert [own.targets["sex"] for own in read_librispeech(tmp_path / "test-clean")] == ["male"] * 2
    clips = flat(take(stream_of(f"librispeech:{tmp_path}"), 2))
    assert len({clip.path for clip in clips}) == 3 and {(c.corpus, c.origin) for c in clips} == {("librispeech",) * 2}


def test_tedlium_gives_each_talk_once_and_no_gaps(tmp_path):
    waves = {name: write_talk(tmp_path / part, name) for part, name in (("data", "A"), ("legacy/dev", "B"))}
    (tmp_path / "legacy" / "train").symlink_to(tmp_path / "data")
    write_talk(tmp_path / "speaker-adaptation" / "train", "A")
    found = [(own.speaker, own.start, own.end, own.targets["sex"]) for own in read_tedlium(tmp_path)]
    assert found == [(name, *span) for name in "AB" for span in ((0.4, 1.1, "female"), (1.05, 2, "male"))]
    assert len(list(read_tedlium(tmp_path / "legacy" / "train"))) == 2
    batch = next(iter(stream_of(f"tedlium:{tmp_path}")))
    for clip, wave in zip(batch.clips, batch.audio.waveforms(), strict=True):
        assert np.allclose(wave, waves[clip.speaker][round(clip.start * 16000) : round(clip.end * 16000)], atol=1e-4)


@pytest.mark.parametrize("line", ["A 1 A", "A 1 A one two <o> x", "A 1 A 3 2 <o> x", "A 1 A 0 nan <o> x"])
def test_a_bad_transcript_line_is_named(line, tmp_path):
    write_talk(tmp_path, "A")
    (tmp_path / "stm" / "A.stm").write_text(f";;\n{line}\n")
    with pytest.raises(InputError, match=r"A\.stm, line 2"):
        list(read_tedlium(tmp_path))


@pytest.mark.parametrize("read", [read_librispeech, read_tedlium])
def test_another_folder_is_refused(read, tmp_path):
    (tmp_path / "a.wav").touch()
    with pytest.raises(InputError, match="or one subset"):
        list(read(tmp_path))
