"""Features that are learned from spectrogram patches."""

import io
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA

from ssl_ser.data.clips import Clip
from ssl_ser.data.store import TensorStore
from ssl_ser.encoders.base import TrainingAudio
from ssl_ser.encoders.engineered import KMeans, Patches, SparseAutoencoder, SparseRbm
from ssl_ser.encoders.engineered.patches import Dictionary, PatchEncoder
from ssl_ser.encoders.engineered.picture import draw_bases
from ssl_ser.errors import InputError
from tests.tiny import clip, waves


def planted(count=2000, causes=6, width=16):
    """Sums of a few of some orthogonal directions, and the directions."""
    torch.manual_seed(0)
    directions = torch.linalg.qr(torch.randn(width, causes))[0].T
    return 3 * (torch.rand(count, causes) < 0.1).float() @ directions + 0.2 * torch.randn(count, width), directions


def test_whitening_is_scikit_learns_with_damping():
    torch.manual_seed(0)
    x, layer = torch.randn(500, 8) @ torch.randn(8, 8) + 3, Dictionary(8, 4, 2, True)
    layer.fit_whitening(x)
    reference = PCA(4, whiten=True, svd_solver="full").fit(x.double())
    variances = reference.explained_variance_
    expected = reference.transform(x.double()) * (variances / (variances + 0.1 * variances.mean())) ** 0.5
    np.testing.assert_allclose(layer.whiten(x), expected, atol=1e-3)


def test_a_centroid_answers_by_how_much_nearer_it_is_than_the_average():
    layer = Dictionary(2, 2, 3, centroids=True)
    layer.whitening, layer.bases = torch.eye(2), torch.tensor([[1.0, 0], [0, 3], [-8, 0]])
    torch.testing.assert_close(layer(torch.zeros(1, 2)), torch.tensor([[3.0, 1, 0]]))


def test_each_centroid_is_the_mean_of_the_vectors_nearest_to_it():
    x, _ = planted(300)
    centroids, _ = KMeans(100).fit(x, 5)
    nearest = torch.cdist(x, centroids).argmin(1)
    torch.testing.assert_close(centroids, torch.stack([x[nearest == i].mean(0) for i in range(5)]), atol=0.01, rtol=0)


@pytest.mark.parametrize(("kind", "units"), [(SparseAutoencoder, 6), (SparseRbm, 16)])
def test_sparse_units_find_planted_causes_and_are_as_active_as_asked(kind, units):
    """An autoencoder would share a cause out among spare units."""
    x, directions = planted()
    bases, bias = kind(sparsity=0.1, steps=400, learning_rate=0.05).fit(x, units)
    assert (directions @ F.normalize(bases).T).amax(1).min() > 0.9
    for sparsity in (0.03, 0.2):
        bases, bias = kind(sparsity=sparsity, sparsity_weight=30, steps=200, learning_rate=0.05).fit(x, 16)
        assert F.linear(x, bases, bias).sigmoid().mean() == pytest.approx(sparsity, rel=0.25)


def test_contrastive_divergence_follows_the_exact_likelihood():
    torch.manual_seed(0)
    x = torch.randn(50000, 4) @ torch.randn(4, 4) + 0.5
    bases, bias, offset = parameters = [(0.2 * torch.randn(shape)).requires_grad_() for shape in ((3, 4), 3, 4)]
    states = torch.tensor(list(product([0.0, 1.0], repeat=3)))
    partition = (states @ bias + ((states @ bases + offset).square().sum(1) - offset.square().sum()) / 2).logsumexp(0)
    free_energy = (x - offset).square().sum(1) / 2 - F.softplus(F.linear(x, bases, bias)).sum(1)
    losses = (free_energy.mean() + partition, SparseRbm().misfit(x, F.linear(x, bases, bias).sigmoid(), *parameters))
    exact, found = (torch.cat([own.flatten() for own in torch.autograd.grad(loss, parameters)]) for loss in losses)
    assert (found - exact).norm() < 0.15 * exact.norm()


def test_patch_features_are_two_convolutions_averaged_in_bands():
    torch.manual_seed(0)
    encoder, frames = PatchEncoder(8, 5, 2, 4, stride=4, bands=3, centroids=False), torch.randn(30, 64)
    for tensor in encoder.buffers():
        tensor.normal_(std=0.3)
    x = frames[None]
    for layer, state, side, stride in zip(encoder.layers, encoder.features(frames), (8, 1), (4, 1), strict=True):
        filters = layer.bases @ layer.whitening.T
        x = F.conv2d(x, filters.view(5, -1, side, side), layer.bias - filters @ layer.centre, stride).sigmoid()
        torch.testing.assert_close(state, F.avg_pool1d(x, 5).permute(1, 2, 0).flatten(1))


def test_a_fit_reads_a_bounded_sample_and_is_kept(monkeypatch, tmp_path):
    read, (wave,) = [], waves(4000)
    monkeypatch.setattr(Clip, "read", lambda own: read.append(own) or wave.numpy() * (1 + int(own.content) % 3))
    clips = [clip(str(i), samples=30 * 16000) for i in range(1000)]

    def fitted(folder, seed=0, **options):
        audio = TrainingAudio(clips, False, seed, TensorStore(tmp_path / folder, 1e8))
        return Patches(size=7, units=8, components=8, patches=200, **options).build(audio).layers[0].bases

    first = fitted("a")
    assert len(read) == 20
    assert fitted("a").equal(first) and len(read) == 20
    assert fitted("b").equal(first) and not fitted("a", seed=1).equal(first)
    assert not fitted("a", learner=KMeans(1)).equal(first)


def test_too_little_audio_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(Clip, "read", lambda own: waves(4000)[0].numpy())
    with pytest.raises(InputError, match="holds 36 patches, and learning takes 600"):
        Patches().build(TrainingAudio([clip("a")], False, 0, TensorStore(tmp_path, 0)))


@pytest.mark.parametrize("option", [{"size": 65}, {"layers": 3}, {"units": 1}, {"bands": 20}, {"patches": 10}])
def test_a_bad_setting_is_named(option):
    with pytest.raises(InputError, match=f"--model.encoder.{next(iter(option))} must"):
        Patches(**option)


def test_the_picture_has_time_to_the_right_and_frequency_upwards():
    from matplotlib.image import imread

    bases = torch.zeros(1, 2, 2)
    bases[0, 1, 1], bases[0, 1, 0] = 5, -5
    corners = imread(io.BytesIO(draw_bases(bases)))[[10, 10, 70], [10, 70, 70]]
    np.testing.assert_allclose(corners, [[1, 1, 1], [1, 0.2, 0], [0, 0.2, 1]], atol=0.01)
