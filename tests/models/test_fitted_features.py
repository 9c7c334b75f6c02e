"""Histogram equalisation, feature selection and principal components."""

import numpy as np
import torch
from scipy import stats

from ssl_ser.models.equaliser import Equaliser
from ssl_ser.models.layer_pooling import FittedFeatures


def fitted(vectors, labels, **options):
    pooling = FittedFeatures(**options)
    width = pooling.build(*vectors.shape[1:])
    pooling.fit(vectors, labels)
    assert pooling(vectors).shape == (len(vectors), width)
    return pooling


def test_components_are_the_covariances_leading_eigenvectors():
    torch.manual_seed(0)
    x, new = (torch.randn(200, 6) @ torch.randn(6, 6) + 1).split(100)
    found = fitted(x.view(-1, 2, 3), [None] * 100, components=2)(new.view(-1, 2, 3))
    expected = (new - x.mean(0)) @ torch.linalg.eigh(x.T.cov())[1].flip(1)[:, :2]
    torch.testing.assert_close(found * (found * expected).sum(0).sign(), expected, atol=1e-3, rtol=0)


def test_selection_keeps_the_features_that_tell_classes_apart():
    torch.manual_seed(0)
    x, classes = torch.randn(90, 1, 8), torch.arange(90) % 3
    x[:, 0, 0], x[:, 0, 1] = 7, 100 * x[:, 0, 1]
    x[:, 0, 3] += 2 * classes
    x[:, 0, 6] += 3 * (classes == 1)
    x[0] = 1e3  # it has no label, and so no say
    labels = [None, *("abc"[index] for index in classes[1:])]
    assert fitted(x, labels, select=2)(x).equal(x[:, 0, [3, 6]])


def test_asking_for_more_than_there_is_loses_nothing():
    torch.manual_seed(0)
    x = torch.randn(4, 1, 6)
    found = fitted(x, list("abab"), select=50, components=50)(x)
    torch.testing.assert_close(torch.pdist(found), torch.pdist(x[:, 0]))


def test_equalising_gives_speakers_one_distribution_and_keeps_their_order():
    torch.manual_seed(0)
    ranks = torch.randn(800, 1, 1)
    voices = {"a": ranks.exp(), "b": 2 * ranks.pow(3) + ranks - 3}
    everyone, equaliser = torch.cat(list(voices.values())), Equaliser(1, 1)
    equaliser.fit(everyone)
    for name, own in voices.items():
        equaliser.measure(own, [name])
    first, second = (equaliser.measured(own, [name] * 800).flatten() for name, own in voices.items())
    assert stats.ks_2samp(*(own.flatten() for own in voices.values())).statistic > 0.7
    assert max(stats.ks_2samp(own, everyone.flatten()).statistic for own in (first, second)) < 0.03
    assert (first[ranks.flatten().argsort()].diff() >= 0).all() and (first - second).abs().median() < 0.01
    assert equaliser.measured(ranks, ["unknown"] * 800).equal(ranks) and equaliser(ranks).equal(ranks)
    equaliser.adapt(voices["a"])
    assert equaliser(voices["a"]).flatten().equal(first)


def test_a_feature_that_is_constant_for_a_speaker_goes_to_the_middle():
    equaliser = Equaliser(1, 1)
    equaliser.fit(torch.linspace(0, 10, 1000).view(-1, 1, 1))
    equaliser.adapt(torch.full((9, 1, 1), 0.3))
    np.testing.assert_allclose(equaliser(torch.tensor([0.3, 0.3000001]).view(-1, 1, 1)), 5, atol=0.01)
