import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr

from ssl_ser.data.audio import audio_info, convert_array, is_narrowband, read_audio, read_blocks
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


def encode(path, codec, rate, wave):
    with av.open(path, "w") as container:
        track = container.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(track.encode(frame) + track.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.m4a", "aac", 44100), ("a.webm", "libopus", 48000), ("a.avi", "mp2", 32000)],
)
def test_containers_that_libsndfile_lacks(tmp_path, name, codec, rate):
    path = encode(tmp_path / name, codec, rate, sine(rate))
    wave, info = read_audio(path, 0.25, 0.75), audio_info(path)
    assert (len(wave), np.abs(np.fft.rfft(wave)).argmax() * 2) == (8000, 440)
    assert info[:3] == (rate, 1, pytest.approx(1, abs=0.05))
    assert np.array_equal(read_audio(path.read_bytes()), read_audio(path))


def test_a_long_container_is_never_held_whole(tmp_path):
    pcm = np.random.default_rng(0).integers(-9000, 9000, 16000 * 600) / 32768
    path = encode(tmp_path / "a.m4a", "alac", 16000, pcm)
    tracemalloc.start()
    spans = {start: read_audio(path, start, start + 2) for start in (50, 590)}
    count = sum(len(block) for block in read_blocks(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(pcm) and peak < len(pcm) * 4 / 3
    assert all(np.array_equal(wave, pcm[start * 16000 :][:32000]) for start, wave in spans.items())
    with pytest.raises(InputError, match=r"reaches 701 s but the recording lasts 600\.00 s"):
        read_audio(path, 700, 701)


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", "ALAW"), ("WAV", "IMA_ADPCM"), ("MP3", None)])
def test_blocks_join_without_seams(tmp_path, kind, subtype):
    soundfile.write(tmp_path / "a", np.stack([sine(8000, 70), sine(8000, 70) ** 2], 1), 8000, subtype, format=kind)
    whole = soundfile.read(tmp_path / "a", dtype="float32")[0]
    for channel, expected in ((None, whole.mean(1)), (1, whole[:, 1])):
        blocks = list(read_blocks(tmp_path / "a", channel=channel))
        assert len(blocks) > 2 and np.array_equal(np.concatenate(blocks), soxr.resample(expected, 8000, 16000))
    with pytest.raises(InputError, match="no channel 2"):
        read_audio(tmp_path / "a", channel=2)


def test_a_wrong_length_in_the_header_loses_no_audio(tmp_path):
    wave = np.concatenate([np.random.default_rng(0).normal(0, 0.1, 16000), sine(16000, 5)])
    soundfile.write(tmp_path / "a.wav", wave, 16000)
    soundfile.write(tmp_path / "a.mp3", wave, 16000)
    wav, mp3 = ((tmp_path / name).read_bytes() for name in ("a.wav", "a.mp3"))
    with av.open(tmp_path / "a.mp3") as container:
        untagged = b"".join(bytes(packet) for packet in container.demux())
    for content, seconds in ((wav[:40] + bytes(4) + wav[44:], 6), (untagged, 6), (mp3 + mp3, 12)):
        assert len(read_audio(content)) / 16000 == pytest.approx(seconds, abs=0.3)
        assert audio_info(content).seconds == pytest.approx(seconds, abs=0.3)


def test_headerless_audio_is_declared_and_never_guessed(tmp_path):
    soundfile.write(tmp_path / "a.ul", sine(8000), 8000, "ULAW", format="RAW")
    soundfile.write(tmp_path / "a.wav", sine(8000), 8000, "ULAW")
    expected = read_audio(tmp_path / "a.wav")
    for source in (tmp_path / "a.ul", (tmp_path / "a.ul").read_bytes(), tmp_path / "a.wav"):
        assert np.array_equal(read_audio(source, raw="ulaw:8000"), expected)
    assert audio_info(tmp_path / "a.ul", "ulaw:8000:2") == (8000, 2, 0.5, "raw ulaw")
    for raw, message in ((None, "never guessed"), ("ulaw", "ENCODING:RATE")):
        with pytest.raises(InputError, match=message):
            read_audio(tmp_path / "a.ul", raw=raw)


def test_narrowband_is_known_by_content():
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    assert is_narrowband(convert_array(noise, 8000))
    assert not any(is_narrowband(wave) for wave in (noise, np.cumsum(noise) / 99, np.zeros(16000), np.zeros(9)))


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
        (lambda content: b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n".ljust(2000), "sph2pipe"),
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
