from itertools import pairwise

import numpy as np
import pytest

from ssl_ser.corpora.channels import add_noise, limit_band
from ssl_ser.corpora.synthesis import Style, Voice, speak
from ssl_ser.inference.options import Options
from ssl_ser.inference.speech import holds_speech
from ssl_ser.inference.windows import cut

TIME = np.arange(16000 * 12) / 16000
NOISE = np.random.default_rng(0).normal(size=len(TIME))


def sines(*pitches):
    return 0.2 * sum(np.sin(2 * np.pi * pitch * TIME) for pitch in pitches)


def phrase(seed):
    return speak(Voice(100 + 20 * (seed % 8), 1, 0.1), Style(), np.random.default_rng(seed))


NOT_SPEECH = {
    "silence": 0 * TIME,
    "offset": 0 * TIME + 0.3,
    "dither": np.round(NOISE) / 32768,
    "hiss": 0.2 * NOISE,
    "rumble": limit_band(NOISE, (60, 400)),
    "a fan that starts": NOISE * np.where(TIME < 6, 0.001, 0.1),
    "tone": sines(440),
    "mains hum": sines(*range(50, 1000, 50)) / 9 + 1e-4 * NOISE,
    "ringing": sines(440, 480) * (TIME % 6 < 1.9) + 1e-3 * NOISE,
    "engaged": sines(480, 620) * (TIME % 1 < 0.5),
    "dialling": sines(697, 1209) * (TIME % 0.2 < 0.1) + 1e-4 * NOISE,
    "clicks": NOISE * (TIME % 2 < 0.002),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_silence_steady_noise_and_tones_are_not_speech(name):
    wave = NOT_SPEECH[name].astype(np.float32)
    assert not holds_speech(wave) and not holds_speech(wave[:16000])
    assert [own[:3] for own in cut([wave], Options(window=2))] == [(0, len(wave), "no_speech")]


@pytest.mark.parametrize("seed", range(4))
def test_speech_is_kept_when_quiet_noisy_or_under_a_hum(seed):
    wave, random = phrase(seed), np.random.default_rng(seed)
    quiet, hum = np.round(wave / 100 * 32768) / 32768, sines(250)[: len(wave)]
    assert all(map(holds_speech, (quiet, wave + hum, add_noise(limit_band(wave, (300, 3400)), 0, random))))


def test_a_soft_low_voice_is_no_tone():
    hummed = np.sin(2 * np.pi * np.cumsum(190 + 10 * np.sin(3 * TIME)) / 16000) * np.sin(5 * TIME).clip(0)
    assert holds_speech(0.1 * hummed)


def test_windows_hold_all_the_speech_and_little_else_whatever_the_blocks():
    starts = [0, 3, 40, 41.5, 43, 44.5, 46, 47.5, 49, 50.5, 74, 75.7, 77.4, 79, 260, 298.9]
    wave, spoken = np.tile(NOISE, 25).astype(np.float32) / 1000, np.zeros(300 * 16000, bool)
    for seed, start in enumerate(starts):
        place = slice(round(start * 16000), round(start * 16000) + len(phrase(seed)))
        wave[place] += phrase(seed)[: len(wave[place])]
        spoken[place] = True
    cuts = list(cut(np.array_split(wave, 7), Options()))
    assert [own[:3] for own in cuts] == [own[:3] for own in cut(np.array_split(wave, 90), Options())]
    assert (cuts[0].first, cuts[-1].last) == (0, len(wave))
    assert all(a.last == b.first and "ok" in (a.status, b.status) for a, b in pairwise(cuts))
    scored = [own for own in cuts if own.status == "ok"]
    assert all(np.array_equal(own.wave, wave[own.first : own.last]) and len(own.wave) <= 8 * 16000 for own in scored)
    assert sum(spoken[own.first : own.last].sum() for own in scored) == spoken.sum()
    assert sum(len(own.wave) for own in scored) < 1.3 * spoken.sum()


def test_without_detection_only_digital_silence_is_left_out():
    cuts = list(cut([NOISE, 0 * TIME, 0 * TIME], Options(window=4, detect_speech=False)))
    *scored, gap = cuts
    assert {own.status for own in scored} == {"ok"} and gap.status == "no_speech"
    assert 12 <= gap.first / 16000 <= 16 and gap.last == 3 * len(TIME)
