"""Autoencoders, the ladder, the GAN, CORAL and MMD, on vectors whose distribution is known."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn
from torch.distributions import Normal, kl_divergence

from ssl_ser.data.splits import Splits
from ssl_ser.errors import InputError
from ssl_ser.models.heads import ClassHead
from ssl_ser.models.layer_pooling import JoinedLayers, WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean
from ssl_ser.objectives import (
    AdversarialAutoencoder,
    ConditionalGan,
    Coral,
    DenoisingAutoencoder,
    Ladder,
    MeanDiscrepancy,
    VariationalAutoencoder,
)
from ssl_ser.objectives.generative.base import Discriminator
from tests.runs import Trace, assert_same_weights, probabilities, results, weights, with_callback
from tests.steps import make_step
from tests.tiny import clip

AUTOENCODERS = [DenoisingAutoencoder, VariationalAutoencoder, AdversarialAutoencoder, Ladder]


def built(objective, width, clips=(), size=16, pooling=None):
    """A model with no encoder: its vectors are given."""
    torch.manual_seed(0)
    encoder = nn.Module()
    encoder.width, encoder.state_count = width, 1
    model = EmotionModel(encoder, Mean(), pooling or WeightedLayers(size, dropout=0), [ClassHead("label", "ab")])
    objective.inspect(Splits(["a", "b"], list(clips)))
    objective.build(model)
    return model


def step_on(model, vectors, clips=None, seed=0):
    step = make_step(model, clips or [clip("unlabelled")] * len(vectors), seed=seed)
    step.views.augmented = lambda: vectors[:, None]
    return step


def train(objective, model, draw, steps=300, rate=0.02, clips=None):
    optimiser = torch.optim.Adam([*model.parameters(), *objective.parameters()], rate, (0.5, 0.99), fused=True)
    for done in range(steps):
        optimiser.param_groups[0]["lr"] = rate * (1 - done / steps)
        loss = objective(step_on(model, draw(), clips, done))
        optimiser.zero_grad()
        (loss.total / loss.count).backward()
        optimiser.step()
    return objective(step_on(model, draw(), clips))


def test_the_denoiser_reaches_the_wiener_filter():
    """With unit variance in both signal and noise, the best guess is half the input."""
    model = built(objective := DenoisingAutoencoder(noise=1), 2)
    train(objective, model, lambda: torch.randn(256, 2))
    x = torch.randn(500, 2)
    assert (objective.decoder(model.layer_pooling(x[:, None])) - x / 2).square().mean() < 0.005


def test_a_narrow_embedding_keeps_the_principal_component():
    model = built(objective := DenoisingAutoencoder(noise=0), 3, size=1)
    x = torch.randn(200, 3) @ torch.tensor([[1.0, 0.8, 0], [0, 0.2, 0.2], [0.1, 0, 0.3]])
    nn.init.constant_(model.layer_pooling.projection.bias, 4)  # clear of the rectifier
    train(objective, model, lambda: x, steps=600, rate=0.05)
    direction = nn.functional.normalize(objective.decoder.weight.detach()[:, 0], dim=0).numpy()
    assert abs(direction @ PCA(1).fit(x.numpy()).components_[0]) > 0.995


def test_the_variational_loss_is_the_negative_evidence_bound():
    model, x = built(objective := VariationalAutoencoder(beta=1), 5), torch.randn(7, 5)
    torch.manual_seed(1)
    loss = objective(step_on(model, x))
    posterior = Normal(model.layer_pooling.projection(x), objective.log_variance(x).exp().sqrt())
    torch.manual_seed(1)
    likelihood = Normal(objective.decoder(posterior.rsample()), 1).log_prob(x) + np.log(2 * np.pi) / 2
    bound = likelihood.sum() - kl_divergence(posterior, Normal(0, 1)).sum()
    assert loss.total.item() * 5 == pytest.approx(-bound.item(), rel=1e-5)


@pytest.mark.parametrize("strength", [0, 20])
def test_the_adversarial_code_takes_the_priors_moments(strength):
    model = built(objective := AdversarialAutoencoder(strength=strength, hidden_size=32), 2, size=2)

    def draw():
        return torch.randn(256, 2) @ torch.tensor([[3.0, 1], [-1, 4]]) + 1

    train(objective, model, draw, steps=500, rate=0.02)
    code = model.layer_pooling.projection(torch.cat([draw() for _ in range(8)])).detach()
    gap = max(code.mean(0).abs().max(), (code.T.cov() - torch.eye(2)).abs().max())
    assert gap < 0.25 if strength else gap > 1


def test_each_side_of_a_contest_gets_only_its_own_gradient():
    torch.manual_seed(0)
    judge, genuine, made = Discriminator(3, 4), torch.randn(5, 3), torch.randn(5, 3, requires_grad=True)
    entropy, ones = nn.BCEWithLogitsLoss(reduction="sum"), torch.ones(5, 1)
    judging = (entropy(judge.network(genuine), ones) + entropy(judge.network(made), 0 * ones)) / 2
    expected = (
        *torch.autograd.grad(judging, list(judge.parameters())),
        *torch.autograd.grad(0.3 * entropy(judge.network(made), ones), made),
    )
    torch.testing.assert_close(torch.autograd.grad(judge(genuine, made, 0.3)[0], [*judge.parameters(), made]), expected)


def test_the_ladder_denoises_through_its_lateral_connections():
    """One unit could carry only one of eight features down. The least error at noise 0.5 is 0.25 / 1.25."""
    model = built(objective := Ladder(noise=0.5, costs=(1, 0, 0)), 8, size=1)
    for combinator in objective.combinators:
        combinator.coefficients.data[-len(combinator.coefficients) // 10 :] = 0  # it starts by ignoring them
    loss = train(objective, model, lambda: torch.randn(512, 8), steps=150, rate=0.05)
    assert loss.sums["input_error"].item() / loss.count == pytest.approx(0.2, abs=0.015)


def test_the_ladder_moves_the_logits_onto_clusters_without_labels():
    """Two tight clusters in a direction can be denoised, and Gaussian spread in the others cannot."""
    model = built(objective := Ladder(noise=0.5, costs=(0, 0, 1)), 3, size=6)
    both_signs, askew = torch.cat([torch.eye(3), -torch.eye(3)]), torch.tensor([[1, 0.8, 0.8], [-1, -0.8, -0.8]])
    model.layer_pooling.projection.load_state_dict({"weight": both_signs, "bias": torch.zeros(6)})
    model.heads[0].linear.weight.data = askew @ both_signs.T  # as a few labels might leave it

    def draw():
        return torch.cat([torch.randn(128, 1).sign(), torch.randn(128, 2)], 1)

    def correlation():
        x = torch.cat([draw() for _ in range(4)])
        return np.corrcoef(x[:, 0], model.heads[0](model.layer_pooling(x[:, None]))[:, 0].detach())[0, 1] ** 2

    before = correlation()
    train(objective, model, draw, steps=200)
    assert before < 0.5 and correlation() > 0.95


@pytest.mark.parametrize("kind", [*AUTOENCODERS, ConditionalGan])
@pytest.mark.parametrize("labels", ["aab", "b", "--"])
def test_every_parameter_gets_a_finite_gradient_from_any_batch(kind, labels):
    clips = [clip("0", label=own.strip("-") or None) for own in labels]
    model = built(objective := kind(), 4, [clip("0", label="a"), clip("1", label="b")])
    loss = objective(step_on(model, torch.randn(len(clips), 4), clips))
    loss.total.backward()
    assert all(own.grad.isfinite().all() for own in objective.parameters())
    assert model.layer_pooling.projection.weight.grad.any() or labels != "aab"
    assert loss.count == (0 if (kind, labels) in ((Ladder, "b"), (ConditionalGan, "--")) else len(clips))


def test_the_gan_gives_a_scarce_class_its_own_mean_and_the_common_ones_spread():
    clips, spread = [clip("0", label="a")] * 62 + [clip("1", label="b")] * 2, torch.tensor([1.0, 0.2])
    model = built(objective := ConditionalGan(hidden_size=32), 2, clips)
    centres, shown = torch.tensor([[0.0, 3], [4, -3]]), []

    def draw():
        return torch.cat([centres[0] + spread * torch.randn(62, 2), centres[1] + torch.tensor([[0.1, 0], [-0.1, 0]])])

    train(objective, model, draw, rate=0.01, clips=clips)
    model.layer_pooling.projection.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    for seed in range(10):
        objective(step_on(model, draw(), clips, seed))
    synthetic = torch.cat(shown)
    scarce = synthetic[synthetic[:, 1] < 0]
    assert len(scarce) / len(synthetic) == pytest.approx(62 / 64, abs=0.02)
    torch.testing.assert_close(scarce.mean(0), centres[1], atol=0.2, rtol=0)
    torch.testing.assert_close(scarce.std(0), spread, atol=0, rtol=0.3)
    assert model.heads[0](model.layer_pooling(centres[:, None])).argmax(1).tolist() == [0, 1]


def coral(first, second, _):
    return np.square(np.cov(first.T) - np.cov(second.T)).sum() / (4 * 3**2)


def mmd(first, second, kernel):
    within = [
        (kernel(own, own).sum() - kernel(own, own).trace()) / len(own) / (len(own) - 1) for own in (first, second)
    ]
    return sum(within) - 2 * kernel(first, second).mean()


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(("kind", "reference"), [(Coral, coral), (MeanDiscrepancy, mmd)])
def test_distances_against_numpy_and_scikit_learn(kind, reference, conditional):
    corpora = np.array(list("ppqrpqrqqrpr" + "s"))  # one clip says nothing of its domain
    clips = [clip(str(i), corpus=str(name)) for i, name in enumerate(corpora)]
    model = built(objective := kind(conditional=conditional, ramp=0), 3, clips, size=3)
    step = step_on(model, torch.zeros(13, 3), clips)
    step.embedding = torch.randn(13, 3) * torch.linspace(0.5, 3, 13)[:, None]
    x, guesses = step.embedding.double().numpy(), step.emotion_logits.detach().softmax(1).double().numpy()
    guesses, scale = guesses if conditional else np.ones((13, 1)), pdist(x[:12], "sqeuclidean").mean()

    def kernel(a, b):
        gaussians = [rbf_kernel(a[:, :3], b[:, :3], 1 / (width * scale)) for width in (0.25, 0.5, 1, 2, 4)]
        return np.mean(gaussians, 0) * (a[:, 3:] @ b[:, 3:].T)

    rows = np.einsum("nc,nw->ncw", guesses, x).reshape(13, -1) if kind is Coral else np.hstack([x, guesses])
    expected = np.mean([reference(rows[corpora == a], rows[corpora == b], kernel) for a, b in combinations("pqr", 2)])
    loss = objective(step)
    assert loss.total.item() / loss.count == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kind", [Coral, MeanDiscrepancy])
def test_distances_survive_one_domain_and_equal_embeddings(kind):
    clips = [clip(str(i), corpus=name) for i, name in enumerate("ppqq")]
    model = built(objective := kind(), 3, clips)
    for some, count in ((clips[:3], 0), (clips, 4)):
        loss = objective(step_on(model, torch.zeros(len(some), 3), some))
        loss.total.backward()
        assert loss.count == count and model.layer_pooling.projection.weight.grad.isfinite().all()
    with pytest.raises(InputError, match="needs two domains"):
        kind().inspect(Splits(["a"], clips[:2]))
    with pytest.raises(InputError, match="against the label"):
        kind(against="emotion")


@pytest.mark.parametrize("kind", [*AUTOENCODERS, ConditionalGan])
def test_pooling_without_a_projection_is_refused(kind):
    with pytest.raises(InputError, match=r"--model\.layer_pooling to WeightedLayers"):
        built(kind(), 3, pooling=JoinedLayers())


@pytest.mark.parametrize("recipe", ["frozen", "dae", "vae", "aae", "ladder", "gan", "coral", "mmd"])
def test_a_recipe_ships_a_plain_model_that_reproduces_its_test(fit, cli, target, tmp_path, recipe):
    data = f"--data.target={target}" if recipe in ("coral", "mmd") else "--data.label_share=0.5"
    run = fit(f"wav2vec_{recipe}", data, "--data.min_epoch_steps", 8)
    expected = probabilities(run / "predictions.csv")
    cli("predict", run / "model", *expected, "--output", "scores.csv", "--precision", 32, "--no_speech_detection")
    found = probabilities(tmp_path / "scores.csv")
    np.testing.assert_allclose([found[file] for file in expected], list(expected.values()), atol=1e-5)
    assert results(run)["uar"] > 0.9
    assert {name.split(".")[0] for name in weights(run)} == {"encoder", "standardiser", "layer_pooling", "heads"}


def test_a_resumed_gan_and_ladder_end_with_the_same_weights(fit, tmp_path):
    options = ("wav2vec_gan", "--model.objectives.ladder", "{class_path: Ladder}", "--checkpoints.every_steps", 2)
    fit(*options, *with_callback(Trace, path=str(tmp_path / "trace"), stop_at=5), name="stopped", code=2)
    assert_same_weights(fit(*options, name="stopped"), fit(*options, name="whole"))
