"""Whisper against transformers, whose position table is cut to each clip's length."""

import pytest
import torch
import transformers

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.errors import InputError
from tests.tiny import reference_whisper, waves


def reference_states(model, wave):
    extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    features = extractor(wave.numpy(), sampling_rate=16000, padding="longest", return_tensors="pt").input_features
    encoder = model.encoder
    x = torch.nn.functional.gelu(encoder.conv2(torch.nn.functional.gelu(encoder.conv1(features)))).mT
    states = [x + encoder.embed_positions.weight[: x.shape[1]]]
    for layer in encoder.layers:
        states.append(layer(states[-1], None))
    return [state[0] for state in (*states[:-1], encoder.layer_norm(states[-1]))]


def assert_agreement(model, checkpoint, clips, packed):
    encoder = PretrainedEncoder(checkpoint, tuned_layers="all", tune_convolutions=True).load()
    encoder.packed = packed
    expected = [torch.cat(states) for states in zip(*(reference_states(model, wave) for wave in clips), strict=True)]
    found = encoder(PackedBatch.of(clips)).states
    for own, theirs in zip(found, expected, strict=True):
        assert (own - theirs).norm() < 1e-4 * theirs.norm()
    own, theirs = (
        torch.autograd.grad((states[-1] * torch.linspace(-1, 1, encoder.width)).mean(), conv.weight)[0]
        for states, conv in ((found, encoder.feature_extractor.conv1), (expected, model.encoder.conv1))
    )
    assert (own - theirs).norm() < 1e-3 * theirs.norm()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("bins", [80, 128])
def test_each_clip_at_its_own_length(tmp_path, bins, packed):
    model = reference_whisper(num_mel_bins=bins)
    model.save_pretrained(tmp_path)
    assert_agreement(model, str(tmp_path), waves(16000, 400, 23456, 480, 9001), packed)


def test_thirty_seconds_equal_the_whole_of_transformers(tmp_path):
    model, (wave,) = reference_whisper(), waves(30 * 16000)
    model.save_pretrained(tmp_path)
    features = transformers.WhisperFeatureExtractor()(wave.numpy(), sampling_rate=16000, return_tensors="pt")
    found = PretrainedEncoder(str(tmp_path)).load()(PackedBatch.of([wave])).states[-1]
    torch.testing.assert_close(found, model.encoder(**features).last_hidden_state[0], atol=1e-4, rtol=0)


def test_the_real_whisper(demo_waves):
    name = "openai/whisper-tiny"
    try:
        PretrainedEncoder(name).load()
    except InputError as error:
        pytest.skip(str(error))
    assert_agreement(transformers.WhisperModel.from_pretrained(name, use_kernels=False).eval(), name, demo_waves, False)
