"""The encoder against transformers, which is run on each clip alone."""

import pytest
import torch
import transformers

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.errors import InputError
from tests.tiny import FAMILIES, LAYOUTS, reference_encoder, save_encoder, waves

REAL = "facebook/wav2vec2-base-960h"
FORMS = pytest.mark.parametrize("packed", [False, True], ids=["plain", "packed"])


def reference_states(model, checkpoint, clips):
    processor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(checkpoint)
    per_clip = []
    for wave in clips:
        output = model(
            processor(wave.numpy(), sampling_rate=16000, return_tensors="pt").input_values, output_hidden_states=True
        )
        per_clip.append([*output.hidden_states[:-1], output.last_hidden_state])
    return [torch.cat(states, 1)[0] for states in zip(*per_clip, strict=True)]


def backward(states):
    generator = torch.Generator().manual_seed(1)
    sum((state * torch.randn(state.shape, generator=generator)).mean() for state in states).backward()


def relative_error(found, expected, floor=0.0):
    return float((found - expected).detach().norm() / expected.detach().norm().clamp(min=floor))


def assert_agreement(model, checkpoint, clips, packed, gradient_states=None):
    encoder = PretrainedEncoder(checkpoint, tuned_layers="all", tune_convolutions=True).load()
    encoder.packed = packed
    expected, found = reference_states(model, checkpoint, clips), encoder(PackedBatch.of(clips)).states
    state_error = max(relative_error(own, theirs) for own, theirs in zip(found, expected, strict=True))
    model.zero_grad()
    backward(expected[:gradient_states])
    backward(found[:gradient_states])
    gradients = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.grad
        for name, tensor in model.named_parameters()
        if tensor.grad is not None
    }
    own = {name: tensor.grad for name, tensor in encoder.named_parameters() if tensor.grad is not None}
    assert gradients.keys() - own.keys() <= {"feature_extractor.conv_layers.0.conv.bias"}  # GroupNorm removes it
    # Some gradients, such as the key bias's, are zero on paper and only rounding noise in both.
    floor = 1e-3 * max(float(gradient.norm()) for gradient in gradients.values())
    gradient_error = max(relative_error(gradient, gradients[name], floor) for name, gradient in own.items())
    print(f"states {state_error:.1e}, gradients {gradient_error:.1e}")
    assert state_error < 1e-4
    assert gradient_error < 1e-4
    return expected, found


@FORMS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_states_and_gradients(tmp_path, family, layout, packed):
    model = reference_encoder(family, layout)
    checkpoint = save_encoder(model, tmp_path, normalise=layout == "large")
    expected, found = assert_agreement(model, checkpoint, waves(16000, 400, 23456, 9001, 719, 720, 3200), packed)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@FORMS
@pytest.mark.parametrize(
    "overrides",
    [
        {"family": "hubert", "feat_proj_layer_norm": False},
        {"conv_bias": True},
        {"num_conv_pos_embeddings": 19},
        {"num_conv_pos_embeddings": 128},
        {"conv_dim": (8, 12, 16), "conv_kernel": (8, 8, 8), "conv_stride": (4, 4, 4)},
        {"feat_extract_norm": "layer"},
    ],
    ids=str,
)
def test_unusual_shapes(tmp_path, overrides, packed):
    model = reference_encoder(**overrides)
    assert_agreement(model, save_encoder(model, tmp_path), waves(5000, 777, 12345), packed)


@FORMS
def test_a_dc_offset_costs_no_precision(tmp_path, packed):
    model = reference_encoder()
    clips = [0.05 * wave + 0.5 for wave in waves(8000, 5000)]
    checkpoint = save_encoder(model, tmp_path, normalise=False)
    encoder = PretrainedEncoder(checkpoint).load()
    encoder.packed = packed
    exact = torch.cat([model.double()(wave.double()[None]).last_hidden_state[0] for wave in clips])
    assert relative_error(encoder(PackedBatch.of(clips)).states[-1], exact) < 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_random_packings_equal_single_clips(tmp_path, seed):
    generator = torch.Generator().manual_seed(seed)
    clips = waves(*(10 ** (5 * torch.rand(12, generator=generator))).long().tolist(), seed=seed)
    encoder = PretrainedEncoder(save_encoder(reference_encoder("wavlm"), tmp_path)).load()
    alone = torch.cat([encoder(PackedBatch.of([wave])).states[-1] for wave in clips])
    for encoder.packed in (False, True):
        torch.testing.assert_close(encoder(PackedBatch.of(clips)).states[-1], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_num_layers_keeps_the_lowest_states_as_they_are(tmp_path, layout):
    model, clips = reference_encoder(layout=layout), waves(4000, 6000)
    checkpoint = save_encoder(model, tmp_path)
    found = PretrainedEncoder(checkpoint, num_layers=2).load()(PackedBatch.of(clips)).states
    torch.testing.assert_close(found, reference_states(model, checkpoint, clips)[:3], atol=1e-4, rtol=0)


@FORMS
def test_the_real_wav2vec2(demo_waves, packed):
    try:
        encoder = PretrainedEncoder(REAL, tuned_layers=1).load()
    except InputError as error:
        pytest.skip(str(error))
    model = transformers.Wav2Vec2Model.from_pretrained(REAL, use_kernels=False).eval()
    assert_agreement(model, REAL, demo_waves, packed, gradient_states=12)

    # The top layer of this checkpoint is so ill-conditioned that transformers in fp32 is 1e-3 from itself in fp64.
    encoder.packed = packed
    states = encoder(PackedBatch.of(demo_waves[:1])).states
    backward(states[-1:])
    gradients = []
    for dtype in (torch.float32, torch.float64):
        layer = model.encoder.layers[-1].to(dtype)
        layer.zero_grad()
        backward([layer(states[-2][None].to(dtype))[0].reshape(states[-1].shape)])
        gradients.append(layer.attention.k_proj.weight.grad.clone())
    rounded, exact = gradients
    own = encoder.encoder.layers[-1].attention.k_proj.weight.grad
    print(
        f"top layer against fp64: {relative_error(own, exact):.1e}; transformers {relative_error(rounded, exact):.1e}"
    )
    assert relative_error(own, exact) < 3 * relative_error(rounded, exact)
