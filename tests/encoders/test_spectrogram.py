"""The spectrogram networks against torch's own modules, run on each clip alone."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.spectrogram.attentive import AttentiveEncoder
from ssl_ser.encoders.spectrogram.autoencoder import Decoder, RecurrentEncoder
from ssl_ser.encoders.spectrogram.blstm import BLSTMEncoder
from tests.tiny import waves

AUTOENCODER = {"bins": 12, "units": 5, "layers": 2, "step_frames": 4, "piece_steps": 10}
NETWORKS = {
    "attentive": lambda: AttentiveEncoder(8, 6, 10, 3, 4),
    "joined": lambda: AttentiveEncoder(8, 6, 10, 3, 4, AUTOENCODER),
    "autoencoder": lambda: RecurrentEncoder(**AUTOENCODER),
    "blstm": lambda: BLSTMEncoder(8, 6, 2, 5, False, 0.1),
    "blstm on mfcc": lambda: BLSTMEncoder(8, 6, 2, 5, True, 0.1),
}
CLIPS = waves(9000, 400, 16000, 3333)


def network(name):
    torch.manual_seed(0)
    return NETWORKS[name]().eval()


def stem(encoder, wave):
    return encoder.stem(PackedBatch.of([wave]))[0]


def convolve(x, linear, stride):
    kernel = linear.in_features // x.shape[1]
    weight = linear.weight.unflatten(1, (kernel, -1)).mT
    return F.conv1d(F.pad(x.T, (0, kernel - 1), "replicate"), weight, linear.bias, stride).T


def test_the_attentive_cnn_convolves_pools_and_attends():
    encoder, expected = network("attentive"), []
    for wave in CLIPS:
        maps = F.max_pool1d(convolve(stem(encoder, wave), encoder.convolution, 3).relu().T, 4, ceil_mode=True)
        attended = F.scaled_dot_product_attention(encoder.attention[None], maps.T, maps.T, scale=1)[0]
        expected.append(torch.cat([maps.mean(1), attended]))
    found, expected = encoder(PackedBatch.of(CLIPS)).states[0], torch.stack(expected)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(own.square().sum(), list(encoder.parameters())) for own in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_blstm_equals_torchs_bidirectional_lstm():
    encoder, reference, expected = network("blstm"), nn.LSTM(6, 5, bidirectional=True), []
    reverse = {f"{name}_reverse": own for name, own in encoder.backwards.state_dict().items()}
    reference.load_state_dict(encoder.onwards.state_dict() | reverse)
    for wave in CLIPS:
        x = stem(encoder, wave)
        for linear in encoder.convolutions:
            x = F.layer_norm(convolve(x, linear, 2), (6,)).relu()
        expected.append(reference(x)[0])
    found = encoder(PackedBatch.of(CLIPS))
    torch.testing.assert_close(list(found.states[0].split(found.lengths)), expected)


def test_the_autoencoders_vector_is_the_last_state_of_a_stacked_gru():
    encoder, reference = network("autoencoder"), nn.GRU(12, 5, 2)
    layers = enumerate(layer.state_dict() for layer in encoder.layers)
    reference.load_state_dict({f"{name[:-1]}{i}": own for i, weights in layers for name, own in weights.items()})
    expected = []
    for wave, sizes in zip(CLIPS, ([7, 7], [1], [8, 8, 9], [5]), strict=True):
        steps = F.avg_pool1d(F.pad(stem(encoder, wave).T, (0, 3), "replicate"), 4).T
        expected.append(torch.stack([reference(piece)[1].flatten() for piece in steps.split(sizes)]).mean(0))
    torch.testing.assert_close(encoder(PackedBatch.of(CLIPS)).states[0], torch.stack(expected))


def test_the_decoder_writes_each_piece_from_its_own_code():
    decoder, codes = Decoder(network("autoencoder")), torch.randn(2, 10)
    alone = [decoder(codes[:1], [3]), decoder(codes[1:], [7])]
    torch.testing.assert_close(decoder(codes, [3, 7]), torch.cat(alone))
    assert (decoder(codes[1:], [3]) - alone[0]).abs().max() > 0.01


def test_joining_adds_the_autoencoders_vector_and_leaves_the_cnn_alone():
    joined, audio = network("joined"), PackedBatch.of(CLIPS)
    added, own = joined(audio).states
    torch.testing.assert_close(own, network("attentive")(audio).states[0])
    torch.testing.assert_close(added, F.pad(joined.autoencoder(audio).states[0], (0, 2)))
    assert own.requires_grad and not added.requires_grad
    for frozen in (0, 1):  # the ways in which the cache can divide it
        lower, frames = joined.divide(audio, frozen)
        upper = joined.states(torch.cat(list(frames)), list(map(len, frames)), frozen, 2)
        torch.testing.assert_close(lower.states + upper.states, [added, own])


@pytest.mark.parametrize("name", NETWORKS)
def test_neither_the_batch_nor_the_gain_matters_and_silence_is_finite(name):
    encoder, clips = network(name), [*CLIPS, torch.zeros(2000)]
    together = torch.cat(encoder(PackedBatch.of(clips)).states, 1)
    for gain, tolerance in ((1, 1e-5), (0.25, 1e-4)):
        alone = [torch.cat(encoder(PackedBatch.of([gain * wave])).states, 1) for wave in clips]
        torch.testing.assert_close(torch.cat(alone), together, atol=tolerance, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = torch.cat(encoder(PackedBatch.of(clips)).states, 1)
    assert together.isfinite().all() and rounded.dtype == torch.float32
    assert (rounded - together).abs().mean() < 0.02
