import numpy as np
import pytest
import soxr
import torch
from scipy import signal

from ssl_ser.data.augmentation import Augmentation, effects
from ssl_ser.data.augmentation.masks import span_mask
from ssl_ser.data.augmentation.overlap import overlap
from ssl_ser.data.packing import PackedBatch
from ssl_ser.errors import InputError
from tests.tiny import waves

EVERYTHING = Augmentation(crop=0.5, speed=1, pitch=1, reverberation=1, noise=1, telephone=1, gain=1)


def sine(hertz, samples=16000):
    return torch.sin(2 * torch.pi * hertz * torch.arange(samples, dtype=torch.float64) / 16000).float()


def peak_hertz(wave):
    return np.abs(np.fft.rfft(wave.numpy(), 160000)).argmax() / 10


def decibels(wave, reference):
    return 20 * np.log10(wave.std().item() / reference.std().item())


def test_speed_agrees_with_soxr_and_does_not_alias():
    wave, factors = sine(440) + sine(3100), np.array([0.9, 1.1, 1.25])
    *changed, high = effects.change_speed([wave, wave, sine(7800)], factors)
    for found, factor in zip(changed, factors, strict=False):
        wanted = soxr.resample(wave.numpy(), 16000 * factor, 16000)
        assert abs(len(found) - len(wanted)) <= 1
        np.testing.assert_allclose(found[200:14000], wanted[200:14000], atol=5e-3)
    assert decibels(high[100:-100], sine(7800)) < -40


@pytest.mark.parametrize("semitones", [-2.0, 1.5])
def test_pitch_moves_a_tone_and_keeps_its_length_and_level(semitones):
    (shifted,) = effects.shift_pitch([sine(300)], np.array([semitones]))
    assert len(shifted) == 16000 and abs(decibels(shifted, sine(300))) < 1
    assert peak_hertz(shifted) == pytest.approx(300 * 2 ** (semitones / 12), abs=1)


def test_noise_and_gain_have_the_levels_asked_for():
    clean, levels = waves(5000, 20000), np.array([20.0, -3.0])
    noisy, louder = effects.add_noise(clean, levels, np.random.default_rng(0)), effects.amplify(clean, levels)
    for wave, with_noise, with_gain, level in zip(clean, noisy, louder, levels, strict=True):
        assert decibels(wave, with_noise - wave) == pytest.approx(level, abs=0.01)
        assert decibels(with_gain, wave) == pytest.approx(level, abs=0.01)


def test_an_echo_falls_by_60_db_in_its_time():
    click = torch.zeros(16000).index_fill(0, torch.tensor(0), 1)
    rooms = effects.reverberate([click, click], np.array([0.3, 0.6]), np.random.default_rng(0))
    for room, seconds in zip(rooms, (0.3, 0.6), strict=True):
        half = int(seconds * 8000)
        assert decibels(room[half + 1 : half + 801], room[1:801]) == pytest.approx(-30, abs=2)
        assert room.norm() == pytest.approx(1, abs=1e-3)


def test_the_telephone_keeps_its_band():
    (wave,) = waves(64000)
    (hertz, before), (_, after) = (signal.welch(own, 16000) for own in (wave, *effects.telephone_band([wave])))
    gain = 10 * np.log10(after / before)
    assert np.abs(gain[(hertz > 500) & (hertz < 3100)]).max() < 0.5
    assert gain[(hertz > 4100) | ((hertz > 70) & (hertz < 100))].max() < -25


@pytest.mark.parametrize("seed", range(5))
def test_augmentation_is_seeded_and_a_clip_never_reaches_another(seed):
    lengths = [*np.random.default_rng(seed).integers(400, 9000, 3).tolist(), 1, 400]
    clips = waves(*lengths, seed=seed)
    silenced = [torch.zeros(lengths[0]), *clips[1:]]
    first, again, other, beside_silence = (
        EVERYTHING.on_audio(PackedBatch.of(own), np.random.default_rng(number))
        for own, number in ((clips, seed), (clips, seed), (clips, seed + 1), (silenced, seed))
    )
    assert (
        first.samples.isfinite().all() and torch.equal(first.samples, again.samples) and first.lengths != other.lengths
    )
    assert not beside_silence.waveforms()[0].any()
    torch.testing.assert_close(first.waveforms()[1:], beside_silence.waveforms()[1:])


@pytest.mark.parametrize("seed", range(20))
def test_spans_stay_within_their_clips(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 60, 12).tolist()
    mask = span_mask(lengths, random.uniform(0.05, 1), 10, random)
    assert len(mask) == sum(lengths)
    for own in np.split(mask, np.cumsum(lengths)[:-1]):
        runs = np.diff(np.flatnonzero(np.diff(own, prepend=False, append=False)))[::2]
        assert (runs >= min(10, len(own) // 2)).all() and (len(own) > 1 or not own.any())


def test_the_usual_mask_hides_half_of_the_frames():
    assert span_mask([750] * 40, 0.65, 10, np.random.default_rng(0)).mean() == pytest.approx(0.49, abs=0.01)


def test_time_masks_hide_frames_and_channel_masks_a_clips_channels():
    x, random = torch.ones(300, 64), np.random.default_rng(0)
    timed = Augmentation(time_mask=0.3).on_frames(x, [100, 200], torch.full((64,), 7.0), random)
    assert set(timed.sum(1).tolist()) == {64, 7 * 64}
    first, second = Augmentation(channel_mask=0.4).on_frames(x, [100, 200], x[0], random).split([100, 200])
    assert set(first.sum(0).tolist()) == {0, 100} and not torch.equal(first[0], second[0])


@pytest.mark.parametrize("noise_share", [0, 1])
def test_interference_covers_less_than_half_of_a_clip(noise_share):
    clean = PackedBatch.of([sine(300), sine(2000), sine(2000, 9000)])
    mixed = overlap(clean, 1, noise_share, np.random.default_rng(3))
    added = (mixed.samples - clean.samples).split(clean.lengths)
    assert mixed.lengths == clean.lengths and all(0 < (own != 0).float().mean() < 0.5 for own in added)
    assert (abs(peak_hertz(added[0]) - 2000) < 10) == (noise_share == 0)


@pytest.mark.parametrize("setting", [{"noise": 1.5}, {"crop": 1}, {"min_snr": 40}, {"gain": float("nan")}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"augmentation.{next(iter(setting))}"):
        Augmentation(**setting)
