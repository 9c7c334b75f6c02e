import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.utils import compute_class_weight

from ssl_ser.data.splits import Splits
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.errors import InputError
from ssl_ser.models.heads import ClassHead
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean
from ssl_ser.objectives import Adversary, Auxiliary, Dimension, Emotion, TargetEntropy
from tests.steps import make_step
from tests.tiny import clip

LABELLED = [
    clip("0", "p", "a", targets={"arousal": "1", "sex": "f"}, votes={"a": 3, "b": 1, "other": 5}),
    clip("1", "p", "a", targets={"arousal": "2,0", "sex": "m"}),
    clip("2", "q", "a", targets={"sex": "m"}),
    clip("3", "q", "b", targets={"arousal": "3"}),
]
TARGET = [clip("4", "r", corpus="t"), clip("5", "r", corpus="t")]


@pytest.fixture
def step_for(encoders):
    """A step whose emotion logits are the embedding itself."""

    def make(objective, clips=LABELLED + TARGET, progress=1.0, embedding=None):
        heads = {"label": ClassHead("label", "ab")}
        heads |= {head.column: head for head in objective.inspect(Splits(["a", "b"], LABELLED, unlabelled=TARGET))}
        torch.manual_seed(0)
        encoder = PretrainedEncoder(encoders["wav2vec2"]).load()
        model = EmotionModel(encoder, Mean(), WeightedLayers(2), list(heads.values()))
        for head in heads.values():
            head.linear.load_state_dict({"weight": torch.eye(head.outputs, 2), "bias": torch.zeros(head.outputs)})
        objective.build(model)
        embedding = torch.randn(len(clips), 2) if embedding is None else torch.tensor(embedding)
        step = make_step(model, clips, progress=progress, unlabelled=[own in TARGET for own in clips])
        step.embedding = embedding.requires_grad_()
        return step

    return make


def mean(loss):
    return loss.total.item() / loss.count


def test_class_weights_against_torch_and_scikit_learn(step_for):
    step = step_for(objective := Emotion())
    weights = torch.tensor(compute_class_weight("balanced", classes=np.arange(2), y=[0, 0, 0, 1])).float()
    expected = F.cross_entropy(step.embedding, torch.tensor([0, 0, 0, 1, -100, -100]), weights)
    assert mean(objective(step)) == pytest.approx(expected.item())


def test_label_smoothing_against_torch(step_for):
    step = step_for(objective := Emotion(class_weights=False, label_smoothing=0.2))
    expected = F.cross_entropy(step.embedding[:4], torch.tensor([0, 0, 0, 1]), label_smoothing=0.2)
    assert mean(objective(step)) == pytest.approx(expected.item())


def test_soft_labels_are_the_shares_of_the_kept_classes(step_for):
    objective = Emotion(class_weights=False, soft_labels=True)
    step = step_for(objective, LABELLED[:2], embedding=[[math.log(0.9), math.log(0.1)]] * 2)
    assert objective(step).total.item() == pytest.approx(-1.75 * math.log(0.9) - 0.25 * math.log(0.1))


def test_ccc_on_paper(step_for):
    # Ratings 1, 2, 3 are -1, 0, 1. Against 0, 1, 2: covariance and variances 2/3, and a shift of 1.
    step = step_for(objective := Dimension("Arousal"), LABELLED, embedding=[[0.0, 0], [1, 0], [99, 0], [2, 0]])
    loss = objective(step)
    assert (mean(loss), loss.count) == (pytest.approx(1 - 4 / 7), 3)


def test_ratings_outside_the_declared_scale_are_refused(step_for):
    with pytest.raises(InputError, match="from 1 to 3, outside its scale of -1 to 1"):
        step_for(Dimension("arousal", low=-1, high=1))


def test_auxiliary_masks_gaps_and_balances_classes(step_for):
    step = step_for(objective := Auxiliary("sex"))
    expected = F.cross_entropy(step.embedding[:3], torch.tensor([0, 1, 1]), torch.tensor([2.0, 1.0]))
    assert mean(objective(step)) == pytest.approx(expected.item())


@pytest.mark.parametrize(
    ("objective", "clips"),
    [
        (Emotion(), TARGET),
        (Auxiliary("sex"), TARGET),
        (Auxiliary("speaker"), TARGET),
        (Dimension("arousal"), TARGET),
        (Dimension("arousal"), LABELLED[:1]),
        (TargetEntropy(), LABELLED),
    ],
)
def test_a_batch_without_labels_gives_zero_gradients_not_none(step_for, objective, clips):
    loss = objective(step := step_for(objective, clips))
    loss.total.backward()
    assert (loss.total.item(), loss.count) == (0, 0)
    assert not step.embedding.grad.any()


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(("progress", "strength"), [(0, 0), (0.1, 2 / (1 + math.exp(-1)) - 1), (1, 0.99991)])
def test_only_the_embeddings_gradient_is_reversed(step_for, conditional, progress, strength):
    objective = Adversary(conditional=conditional)
    step = step_for(objective, progress=progress)
    inputs = [step.embedding, *objective.parameters()]
    found = torch.autograd.grad(objective(step).total / 2, inputs)
    x = step.embedding
    if conditional:
        shares = x.detach().softmax(1)
        x = torch.cat([shares[:, :1] * x, shares[:, 1:] * x], 1)
    plain = F.cross_entropy(objective.discriminator(x), torch.tensor([0, 0, 0, 0, 1, 1]), torch.tensor([1.0, 2.0]))
    expected = torch.autograd.grad(plain, inputs)
    torch.testing.assert_close(found, (-strength * expected[0], *expected[1:]))


def test_the_adversarys_domains():
    splits = Splits(["a", "b"], LABELLED)
    with pytest.raises(InputError, match="needs two domains"):
        Adversary().inspect(splits)
    (adversary := Adversary("speaker")).inspect(splits)
    assert adversary.domains.names == ["c/p", "c/q"]


def test_entropy_prefers_confident_and_varied(step_for):
    def loss(embedding):
        objective = TargetEntropy(ramp=0)
        return mean(objective(step_for(objective, LABELLED[:1] + TARGET, embedding=[[3.0, 1], *embedding])))

    assert loss([[50, 0], [0, 50]]) == pytest.approx(-math.log(2))
    assert loss([[50, 0], [50, 0]]) == pytest.approx(0, abs=1e-6)
    assert loss([[0, 0], [0, 0]]) == pytest.approx(0, abs=1e-6)
