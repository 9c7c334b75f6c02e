import hashlib
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data import spans
from ssl_ser.data.audio import read_audio
from ssl_ser.data.clips import Clip, survey
from ssl_ser.data.store import TensorStore
from ssl_ser.errors import InputError
from tests.files import record


@pytest.fixture
def surveyed(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_SER_CACHE", str(tmp_path / "cache"))

    def run(name, *variants):
        clips = [Clip.unread(Utterance(path=str(tmp_path / name), corpus="c", **own)) for own in variants or [{}]]
        return survey(clips, TensorStore(tmp_path / "store", 1e6))

    return run


def test_a_clip_is_known_by_its_samples(surveyed, tmp_path):
    record(tmp_path, "a.wav", rate=44100, channels=2)
    variants = [{}, {"start": 0.1}, {"channel": 0}, {"channel": 1}]
    for own in variants:
        (clip,), wave = surveyed("a.wav", own), read_audio(tmp_path / "a.wav", **own)
        assert clip.content == hashlib.sha256(wave.data).hexdigest()[:32] and np.array_equal(clip.read(), wave)


def test_an_hour_is_cropped_to_its_middle_in_little_memory(surveyed, tmp_path):
    with soundfile.SoundFile(tmp_path / "hour.wav", "w", 16000, 1, "PCM_U8") as file:
        for minute in range(60):
            file.write(np.full(60 * 16000, minute * 256, np.int16))
    tracemalloc.start()
    try:
        (clip,) = surveyed("hour.wav")
        wave, peak = clip.read(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert clip.samples == 3600 * 16000 and peak < 20e6
    assert np.array_equal(wave * 128, np.repeat([29, 30], 15 * 16000))


def test_segments_of_a_file_that_cannot_seek_share_one_decoding(surveyed, tmp_path, monkeypatch):
    record(tmp_path, "call.wav", seconds=150, rate=8000, subtype="GSM610")
    whole, decodings, read_blocks = read_audio(tmp_path / "call.wav"), [], spans.read_blocks
    monkeypatch.setattr(spans, "read_blocks", lambda *arguments: decodings.append(1) or read_blocks(*arguments))
    clips = surveyed("call.wav", *({"start": start, "end": start + 4} for start in range(62, 147, 3)), {"start": 140})
    for clip in clips:
        assert np.array_equal(clip.read(), whole[clip.start * 16000 : clip.end and clip.end * 16000])
    assert len(decodings) == 1
    shutil.rmtree(tmp_path / "cache")
    assert np.array_equal(clips[0].read(), whole[62 * 16000 : 66 * 16000])
    for start, end in ((149, 152), (400, 401)):
        with pytest.raises(InputError, match="the recording lasts 150"):
            surveyed("call.wav", {"start": start, "end": end})


def test_a_clip_past_the_limit_is_refused(surveyed, tmp_path, monkeypatch):
    record(tmp_path, "a.wav", seconds=100)
    monkeypatch.setattr(spans, "MAX_HOURS", 0.02)
    for own in ({}, {"end": 90}):
        with pytest.raises(InputError, match=r"beyond 0\.02 hours"):
            surveyed("a.wav", own)
