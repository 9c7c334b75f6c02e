import av
import numpy as np
import pytest
import soundfile

from ssl_ser.data.audio import convert_array, read_audio
from ssl_ser.data.clips import Clip, survey
from ssl_ser.data.store import TensorStore
from ssl_ser.data.trimming import trim_silence
from ssl_ser.errors import InputError


def sine(rate, seconds=1):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("rate", "kind", "subtype"),
    [
        (16000, "WAV", "PCM_U8"),
        (48000, "WAV", "FLOAT"),
        (8000, "WAV", "ULAW"),
        (24414, "FLAC", "PCM_24"),
        (44100, "OGG", "VORBIS"),
        (16000, "NIST", "PCM_16"),
    ],
)
def test_any_encoding_gives_the_same_wave(tmp_path, rate, kind, subtype):
    soundfile.write(tmp_path / "misnamed.raw", np.stack([sine(rate)] * 2, 1), rate, subtype, format=kind)
    np.testing.assert_allclose(read_audio(tmp_path / "misnamed.raw")[500:-500], sine(16000)[500:-500], atol=0.03)


def test_containers_that_libsndfile_lacks(tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        track = container.add_stream("aac", 44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(sine(44100)[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate = 44100
        container.mux(track.encode(frame) + track.encode(None))
    wave = read_audio(tmp_path / "a.m4a", 0.25, 0.75)
    assert (len(wave), np.abs(np.fft.rfft(wave)).argmax() * 2) == (8000, 440)


@pytest.mark.parametrize("subtype", ["PCM_16", "GSM610"])
def test_segments(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", sine(16000) * np.linspace(0, 1, 16000), 16000, subtype)
    assert np.array_equal(read_audio(tmp_path / "a.wav", 0.5, 1.02), read_audio(tmp_path / "a.wav")[8000:16320])
    with pytest.raises(InputError, match="reaches 1500 s"):
        read_audio(tmp_path / "a.wav", 500, 1500)


def test_arrays_in_any_layout_and_scale():
    stereo = np.stack([sine(48000)] * 2)
    expected = convert_array(sine(48000), 48000)
    for array in (stereo, stereo.T, (stereo * 32768).astype(np.int16), stereo * [[1], [-1]]):
        np.testing.assert_allclose(convert_array(array, 48000), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:9000], "truncated"),
        (lambda content: content[:-4] + np.float32("nan").tobytes(), "NaN"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (lambda content: b"<!DOCTYPE html><html>", "web page"),
        (lambda content: b"just some words " * 99, "not audio"),
    ],
)
def test_a_bad_file_is_named_with_its_problem(tmp_path, damage, message):
    path = tmp_path / "a.wav"
    soundfile.write(path, sine(16000), 16000, "FLOAT")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.wav: .*{message}"):
        read_audio(path)


@pytest.mark.parametrize("noise", [0, 1e-4, 0.02])
def test_trimming_keeps_the_sound_a_pause_in_it_and_a_margin(noise):
    sound = np.concatenate([sine(16000), np.zeros(8000), sine(16000) / 4])
    wave = np.pad(sound, (16000, 32000)) + np.random.default_rng(0).normal(0, noise, 88000)
    assert np.array_equal(trim_silence(wave), wave[16000 - 1600 : 56000 + 1600])
    for whole in (sine(16000), np.zeros(9000), np.ones(3)):
        assert np.array_equal(trim_silence(whole), whole)


def test_the_survey_knows_content_and_notices_changes(tmp_path):
    pcm, store = (sine(16000, 40) * np.linspace(0, 30000, 640000)).astype(np.int16), TensorStore(tmp_path / "c", 1e9)
    clips = [Clip(path=str(tmp_path / name), corpus="c", content="", samples=0) for name in ("a.wav", "b.flac")]
    for clip in clips:
        soundfile.write(clip.path, pcm, 16000)
    first, second = survey(clips, store)
    assert first.content == second.content
    assert np.array_equal(first.read() * 32768, pcm[5 * 16000 : 35 * 16000])
    soundfile.write(first.path, -pcm, 16000)
    assert [clip.content == first.content for clip in survey(clips, store)] == [False, True]
