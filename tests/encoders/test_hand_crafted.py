"""Pitch, prosody and eGeMAPS; and what holds for every engineered encoder."""

import sys

import numpy as np
import opensmile
import pytest
import torch
from scipy import stats

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.engineered import ENCODERS, Egemaps, EgemapsEncoder, PatchEncoder, ProsodyEncoder
from ssl_ser.encoders.engineered.pitch import track_pitch
from ssl_ser.encoders.engineered.prosody import functionals, rhythm
from ssl_ser.errors import InputError
from tests.tiny import waves

TIME = np.arange(16000) / 16000


def voice(hertz, harmonics=range(1, 9), noise=0.002):
    """A second of a buzz, whose pitch may be given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz + 0 * TIME) / 16000
    wave = 0.2 * sum(np.sin(k * phase) / k for k in harmonics) + np.random.default_rng(0).normal(0, noise, len(TIME))
    return torch.from_numpy(wave).float()


@pytest.mark.parametrize("hertz", [62, 110, 233.3, 440, 680])
@pytest.mark.parametrize("harmonics", [[1], range(1, 9), range(2, 7)], ids=["sine", "buzz", "no fundamental"])
def test_the_pitch_of_a_tone(hertz, harmonics):
    pitch = track_pitch(voice(hertz, harmonics))
    assert pitch.voiced[3:-3].all()
    np.testing.assert_allclose(pitch.hertz[3:-3], hertz, rtol=0.005)


def test_level_noise_and_silence():
    np.testing.assert_allclose(track_pitch(voice(200, [1], 0)).decibels[3:-3], 10 * np.log10(0.02), atol=0.01)
    assert track_pitch(voice(200, [1], 0.05)).aperiodicity[3:-3].mean() == pytest.approx(0.0025 / 0.0225, rel=0.15)
    assert not track_pitch(waves(16000)[0]).voiced.any() and not track_pitch(torch.zeros(8000)).voiced.any()


def test_pitch_agrees_with_opensmile():
    wave = voice(170 + 60 * np.sin(2 * np.pi * TIME)) * torch.from_numpy(abs(TIME - 0.5) > 0.1)
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.LowLevelDescriptors)
    theirs = smile.process_signal(wave.numpy(), 16000)["F0semitoneFrom27.5Hz_sma3nz"].to_numpy()
    hertz, _, _, voiced = (own[3 : 3 + len(theirs)].numpy() for own in track_pitch(wave))  # its frames last 60 ms
    assert (voiced == (theirs > 0)).mean() > 0.9
    assert np.quantile(abs(12 * np.log2(hertz / 27.5) - theirs)[voiced & (theirs > 0)], 0.9) < 0.25


def test_functionals_against_scipy():
    torch.manual_seed(0)
    contour, where = torch.rand(80).square() + torch.arange(80) / 100, torch.rand(80) < 0.6
    x, seconds = contour[where].numpy(), np.flatnonzero(where) / 100
    low, median, high = np.quantile(x, [0.05, 0.5, 0.95])
    expected = [x.mean(), x.std(), stats.skew(x), stats.linregress(seconds, x).slope, low, median, high, high - low]
    np.testing.assert_allclose(functionals(contour[:, None], where)[:, 0], expected, atol=1e-4)


def test_rhythm_on_paper():
    voiced = torch.tensor([1, 1, 0, 0, 0, 1, 1, 1, 1, 0]).bool()
    torch.testing.assert_close(rhythm(voiced), torch.tensor([0.6, 20, 0.03, 0.02]))


def test_prosody_measures_pitch_and_its_unsteadiness_on_voiced_frames_only():
    def pitch_and_jitter(wave):
        vector = ProsodyEncoder()(PackedBatch.of([wave])).states[0][0]
        return vector[8 * 42 + 13], vector[8 * 57 + 1]

    pitch, jitter = pitch_and_jitter(torch.cat([voice(220), 0.1 * waves(16000)[0]]))
    assert pitch == pytest.approx(36, abs=0.05) and jitter < 0.02  # three octaves above 27.5 Hz
    vibrato = 220 * 2 ** (np.sin(2 * np.pi * 5 * TIME) / 12)  # travels 20 semitones in 100 frames
    assert pitch_and_jitter(voice(vibrato))[1] == pytest.approx(0.2, rel=0.15)


def test_egemaps_is_opensmiles_and_loud_samples_do_not_wrap():
    smile, loud = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02), 5 * voice(150)
    expected = smile.process_signal(loud.clamp(-1, 32767 / 32768).numpy(), 16000).to_numpy()
    np.testing.assert_array_equal(EgemapsEncoder()(PackedBatch.of([loud])).states[0], expected)


def test_without_opensmile_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    for start in (Egemaps().check, EgemapsEncoder):
        with pytest.raises(InputError, match="pip install opensmile"):
            start()


@pytest.fixture(params=ENCODERS)
def encoder(request):
    torch.manual_seed(0)
    built = PatchEncoder(27, 6, 2, 8, 4, 4, True) if request.param is PatchEncoder else request.param()
    for tensor in built.buffers():
        tensor.normal_()
    return built


def awkward_clips():
    return [voice(150)[:9000], *waves(400), torch.zeros(400), torch.zeros(5000), torch.full((3000,), 0.5)]


def test_a_clip_is_finite_and_the_same_in_any_batch_and_precision(encoder):
    with torch.autocast("cpu", torch.bfloat16):
        together = encoder(PackedBatch.of(awkward_clips()))
    alone = [encoder(PackedBatch.of([wave])).states[-1] for wave in awkward_clips()]
    assert together.states[-1].isfinite().all() and together.states[-1].equal(torch.cat(alone))
    assert together.lengths == [len(own) for own in alone] and alone[0].shape[1] == encoder.width


def test_an_audit_gets_a_finite_gradient_or_a_clear_error(encoder):
    audio = PackedBatch.of(awkward_clips())
    audio.samples.requires_grad_()
    if isinstance(encoder, EgemapsEncoder):
        with pytest.raises(InputError, match="--conditions"):
            encoder(audio)
    else:
        (gradient,) = torch.autograd.grad(encoder(audio).states[-1].sum(), audio.samples)
        assert gradient.isfinite().all() and gradient.any()
