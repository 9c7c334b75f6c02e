import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ssl_ser.data.splits import Splits
from ssl_ser.models.heads import ClassHead
from ssl_ser.objectives import Emotion, PseudoLabels
from ssl_ser.objectives.alignment import align, class_thresholds, speakers_alike
from ssl_ser.objectives.teacher import Teacher
from tests.steps import make_step, tuned_model
from tests.tiny import clip, waves

LABELLED = [clip("0", "p", "a"), clip("1", "p", "b")]
UNLABELLED = [clip(f"u{i}", "q") for i in range(8)]


def test_alignment_removes_each_groups_bias_and_leaves_small_groups_alone():
    truth, groups = torch.arange(63) % 3, torch.tensor([1] * 30 + [2] * 30 + [3] * 3)
    biases = torch.tensor([[0, 0, 0], [5.0, 0, 0], [0, 0, 4], [0, 9, 0]])
    logits = 2 * F.one_hot(truth) + biases[groups]
    aligned = align(logits, groups, torch.ones(3) / 3)
    assert (logits.argmax(1) == truth).float().mean() < 0.4 and torch.equal(aligned.argmax(1)[:60], truth[:60])
    assert torch.equal(aligned[60:], logits[60:])
    skewed = align(logits, groups, prior := torch.tensor([0.6, 0.3, 0.1]))
    torch.testing.assert_close(skewed[:30].softmax(1).mean(0), prior, atol=0.01, rtol=0)


def test_each_class_has_its_own_threshold():
    first = torch.tensor([0.99, 0.98, 0.97, 0.96, 0.45, 0.4, 0.01])
    probabilities, counted = torch.stack([first, 1 - first, 0 * first], 1), torch.arange(7) < 6
    assert class_thresholds(probabilities, counted, 0.5).tolist() == pytest.approx([0.98, 0.6, 2])
    assert class_thresholds(probabilities, counted, 0).tolist() == [2, 2, 2]


def test_the_teacher_is_a_running_average_and_gives_the_model_back():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.Dropout(0.5))
    weight, x = model[0].weight, torch.ones(20, 1)
    weight.data.fill_(1)
    teacher = Teacher(model, decay=0.9)
    weight.data.fill_(11)
    teacher.follow(model, step=1000)
    with teacher.within(model):
        assert model(x).flatten().tolist() == pytest.approx([2] * 20) and not model(x).requires_grad
    assert model[0].weight is weight and weight.item() == 11 and model.training


@pytest.fixture
def taught(encoders):
    def make(progress=1.0, **settings):
        objective = PseudoLabels(**settings)
        objective.inspect(Splits(["a", "b"], LABELLED, unlabelled=UNLABELLED))
        torch.manual_seed(0)
        model = tuned_model(encoders["wav2vec2"], [ClassHead("label", "ab")], tuned_layers=1).train()
        model.heads[0].linear.bias.data += torch.tensor([3.0, 0])  # a teacher that follows the majority
        objective.build(model)
        step = make_step(model, LABELLED + UNLABELLED, waves(*range(2000, 7000, 500)), progress, vector_noise=1)
        step.emotion_logits.retain_grad()
        return objective, step, objective(step)

    return make


def test_the_student_learns_the_teachers_plain_view_and_human_labels_are_left_alone(taught):
    objective, step, loss = taught(align="none", accept=1, sharpness=1)
    model = step.model
    wanted = model.heads[0](model.layer_pooling(model.pool(step.views.audio))).softmax(1).detach()
    torch.testing.assert_close(loss.total, F.cross_entropy(step.emotion_logits[2:], wanted[2:], reduction="sum"))
    loss.total.backward()
    assert step.emotion_logits.grad.any(1).tolist() == [False] * 2 + [True] * 8
    assert all(own.grad is None for own in objective.parameters())


def test_alignment_keeps_the_minority_alive_and_a_dry_class_is_reported(taught):
    means = {"hits": torch.tensor([1.0, 1]), "references": torch.tensor([1.0, 4])}
    figures, verdict = taught(align="none")[0].review(means)
    assert figures == {"teacher_uar": 0.625, "accepted/a": 1, "accepted/b": 0} and "accepted as b" in verdict.concern
    figures, verdict = taught()[0].review(means)
    assert min(figures["accepted/a"], figures["accepted/b"]) >= 0.25 and not verdict.concern


def test_acceptance_grows_and_has_a_floor(taught):
    assert [taught(progress, align="none", accept=1)[2].sums["accepted"] for progress in (0, 0.35, 1)] == [0, 4, 8]
    assert taught(min_confidence=1)[2].total == 0


def test_mixup_blends_labelled_clips_and_their_labels_alike(encoders):
    objective = Emotion(mixup=50, class_weights=False)
    model = tuned_model(encoders["wav2vec2"], objective.inspect(Splits(["a", "b"], LABELLED)))
    step = make_step(model, LABELLED + UNLABELLED[:1], waves(2000, 3000, 4000), seed=3)
    random, vectors = np.random.default_rng(3), step.views.augmented()
    assert random.permutation([0, 1]).tolist() == [1, 0]
    share = torch.tensor(random.beta(50, 50, 2), dtype=torch.float32)[:, None]
    blends = (1 - share[..., None]) * vectors[:2] + share[..., None] * vectors[[1, 0]]
    labels = (1 - share) * torch.eye(2) + share * torch.eye(2).flip(0)
    wanted = F.cross_entropy(model.heads[0](model.layer_pooling(blends)), labels, reduction="sum")
    torch.testing.assert_close(objective(step).total, wanted)


def test_speakers_are_aligned_only_where_labels_show_them_to_be_alike():
    alike, unlike = (
        [
            clip(f"{speaker}{i}", speaker, label)
            for speaker, own in zip("pq", mixes, strict=True)
            for i, label in enumerate(own)
        ]
        for mixes in (("aaabbbab", "ababbbaa"), ("aaaaaaaa", "bbbbbbbb"))
    )
    assert speakers_alike(alike) and not speakers_alike(unlike) and not speakers_alike(alike[::4])
    target = [clip("t", "r", corpus="t")]
    for train, unlabelled, levels in ((alike, UNLABELLED, 2), (unlike, UNLABELLED, 1), (alike, target, 1)):
        (objective := PseudoLabels()).inspect(Splits(["a", "b"], train, unlabelled=unlabelled))
        assert objective.levels == levels
