import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier

from ssl_ser.data.splits import Splits
from ssl_ser.objectives import Discriminant, RidgeProbe
from ssl_ser.objectives.closed_form import clip_weights

SHAPES = pytest.mark.parametrize(("clips", "width"), [(30, 80), (90, 30)])


def solve(objective, features, labels, classes="abc"):
    objective.inspect(Splits(list(classes)))
    return objective.solve(features, labels, clip_weights(labels))


@SHAPES
def test_ridge_against_scikit_learn(clips, width):
    torch.manual_seed(0)
    features, labels = torch.randn(clips, width) + 2, (torch.arange(clips) % 7).clamp(max=2)
    reference = RidgeClassifier(0.3 * width, class_weight="balanced").fit(features.double(), labels)
    weight, bias = solve(RidgeProbe(0.3), features, labels)
    np.testing.assert_allclose(weight, reference.coef_, atol=1e-5)
    np.testing.assert_allclose(bias, reference.intercept_, atol=1e-4)


@SHAPES
def test_the_discriminant_against_scikit_learn(clips, width):
    class Penalised(EmpiricalCovariance):
        def fit(self, x):
            super().fit(x).covariance_ += 0.5 * width / clips * np.eye(width)

    torch.manual_seed(0)
    features, labels, new = torch.randn(clips, width) + 2, torch.arange(clips) % 3, torch.randn(50, width) + 2
    reference = LinearDiscriminantAnalysis("lsqr", covariance_estimator=Penalised()).fit(features.double(), labels)
    scores = (F.linear(new, *solve(Discriminant(0.5), features, labels)).numpy(), reference.decision_function(new))
    found, expected = (own - own.mean(1, keepdims=True) for own in scores)
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-4)


def test_a_class_without_clips_is_never_predicted():
    torch.manual_seed(0)
    head = solve(Discriminant(), torch.randn(20, 5), 2 * (torch.arange(20) % 2))
    assert set(F.linear(torch.randn(500, 5), *head).argmax(1).tolist()) == {0, 2}


def test_self_training_finds_a_direction_that_only_the_target_has():
    torch.manual_seed(0)
    labels = torch.arange(400) % 2
    source, target = (torch.randn(400, 2) + (2 * labels[:, None] - 1) * torch.tensor(s) for s in ([2.0, 0], [0.8, 3]))
    objective = Discriminant()
    before = solve(objective, source, labels, "ab")
    after = objective.teach_itself(before, (source, labels, clip_weights(labels)), target)
    first, last = ((F.linear(target, *head).argmax(1) == labels).float().mean() for head in (before, after))
    assert first < 0.85 < 0.92 < last
