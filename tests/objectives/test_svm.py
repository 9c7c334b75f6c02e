import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize

from ssl_ser.objectives.closed_form import clip_weights
from ssl_ser.objectives.svm import LinearSvm
from tests.objectives.test_closed_form import SHAPES, solve


@SHAPES
def test_the_svm_minimises_the_squared_hinge_loss(clips, width):
    torch.manual_seed(0)
    labels = (torch.arange(clips) % 7).clamp(max=2)
    features = 3 * (torch.randn(clips, width) + 2 * F.one_hot(labels, width)) + 5
    x, weights = features.double().numpy(), clip_weights(labels).numpy()
    x, penalty = x - x.mean(0), 0.1 * x.var(0).sum()

    def loss(line, signs):
        return weights @ (1 - signs * (x @ line[:-1] + line[-1])).clip(0) ** 2 + penalty * line[:-1] @ line[:-1]

    scores = F.linear(features, *solve(LinearSvm(0.1), features, labels))
    for index in range(3):
        line = minimize(loss, np.zeros(width + 1), np.where(labels == index, 1, -1), "L-BFGS-B").x
        np.testing.assert_allclose(scores[:, index], x @ line[:-1] + line[-1], atol=0.02)
    assert scores.min() < -1.1  # beyond the margin, where ridge regression would differ


@pytest.mark.parametrize("present", [[0, 2], [1]])
def test_only_classes_with_clips_are_predicted(present):
    torch.manual_seed(0)
    head = solve(LinearSvm(), torch.randn(20, 5), torch.tensor(present * 20)[:20])
    assert F.linear(torch.randn(500, 5), *head).argmax(1).unique().tolist() == present
