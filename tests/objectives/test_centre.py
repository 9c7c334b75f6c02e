"""Centre loss, on cases worked by hand."""

from types import SimpleNamespace

import pytest
import torch

from ssl_ser.objectives.centre import CentreLoss
from tests.tiny import clip


def loss_of(objective, vectors, labels):
    """The embedding is the vectors themselves, and the classes are a, b and c."""
    model = SimpleNamespace(labels=list("abc"), embedding_size=2, tunes_vectors=True, layer_pooling=lambda x: x)
    if not hasattr(objective, "centres"):
        objective.build(model)
    clips = [clip(str(i), label=label) for i, label in enumerate(labels)]
    views = SimpleNamespace(augmented=lambda: vectors)
    return objective(
        SimpleNamespace(model=model, clips=clips, views=views, tensor=lambda x, kind: torch.tensor(x).to(kind))
    )


def test_the_loss_and_the_centres_follow_the_paper():
    objective, labels = CentreLoss(rate=0.5), ["a", "a", "b", None]
    vectors = torch.tensor([[2.0, 0], [4, 0], [0, -4], [9, 9]])
    first = loss_of(objective, vectors, labels)
    assert (first.total, first.count) == ((4 + 16 + 16) / 2, 3)
    assert objective.centres.tolist() == [[0.5 * 6 / 3, 0], [0, 0.5 * -4 / 2], [0, 0]]
    assert loss_of(objective, vectors, labels).total == (1 + 9 + 9) / 2
    for _ in range(60):
        last = loss_of(objective, vectors, labels)
    torch.testing.assert_close(objective.centres, torch.tensor([[3.0, 0], [0, -4], [0, 0]]))
    assert last.total.item() == pytest.approx(1)


def test_it_tightens_the_classes_without_shrinking_the_vectors():
    torch.manual_seed(0)
    objective, labels = CentreLoss(), ["a"] * 20 + ["b"] * 20
    vectors = (torch.randn(40, 2) + torch.tensor([1.0, -1]).repeat_interleave(20)[:, None]).requires_grad_()
    spread, within = vectors.std(0).detach(), vectors[:20].std().item()
    for _ in range(200):
        vectors.data -= 0.03 * torch.autograd.grad(loss_of(objective, vectors, labels).total, vectors)[0]
    assert vectors[:20].std(0).max() < within / 10
    torch.testing.assert_close(vectors.std(0), spread, rtol=0.02, atol=0)


def test_unlabelled_and_overflowed_batches_leave_the_centres_alone():
    objective, vectors = CentreLoss(), torch.ones(1, 2, requires_grad=True)
    loss = loss_of(objective, vectors, [None])
    assert loss.count == 0 and not torch.autograd.grad(loss.total, vectors)[0].any()
    loss_of(objective, vectors * torch.inf, ["a"])
    assert not objective.centres.any()
