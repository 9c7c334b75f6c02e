"""Three ways to learn a dictionary from whitened vectors, without labels."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.errors import require

_BATCH = 128
_OPTION = "--model.encoder.learner"


class Learner(ABC):
    finds_centroids: ClassVar[bool] = False

    @abstractmethod
    def fit(self, x: Tensor, units: int) -> tuple[Tensor, Tensor]:
        """Bases [units, width] and their biases. Random draws come from torch's default generator."""


class KMeans(Learner):
    """The bases are the centroids of k-means.

    Args:
        iterations: Rounds of Lloyd's algorithm, at most.
    """

    finds_centroids = True

    def __init__(self, iterations: int = 10) -> None:
        require(iterations > 0, f"{_OPTION}.iterations must be 1 or more.")
        self.iterations = iterations

    def fit(self, x: Tensor, units: int) -> tuple[Tensor, Tensor]:
        from sklearn import cluster
        from threadpoolctl import threadpool_limits

        start = x[torch.randperm(len(x))[:units]].numpy()
        with threadpool_limits(1, "openmp"):  # threads add up in any order, and all processes must agree
            found = cluster.KMeans(units, init=start, max_iter=self.iterations).fit(x.numpy())
        return torch.from_numpy(found.cluster_centers_), torch.zeros(units)


class SparseLearner(Learner):
    """Logistic units that are each drawn towards a low mean activation.

    Args:
        sparsity: The mean activation to aim for.
        sparsity_weight: Factor on each unit's KL divergence from it.
        steps: Steps of Adam, on 128 vectors each.
        learning_rate: At the first step; it falls linearly to 0.
    """

    def __init__(
        self, sparsity: float = 0.05, sparsity_weight: float = 1.0, steps: int = 1000, learning_rate: float = 0.01
    ) -> None:
        require(0 < sparsity < 1, f"{_OPTION}.sparsity must be above 0 and below 1.")
        require(sparsity_weight >= 0, f"{_OPTION}.sparsity_weight must be 0 or more.")
        require(steps > 0 and learning_rate > 0, f"{_OPTION}.steps and .learning_rate must be above 0.")
        self.sparsity, self.sparsity_weight = sparsity, sparsity_weight
        self.steps, self.learning_rate = steps, learning_rate

    @abstractmethod
    def misfit(self, x: Tensor, hidden: Tensor, bases: Tensor, bias: Tensor, offset: Tensor) -> Tensor:
        """The loss of a batch besides sparsity. `hidden` is its activations, and `offset` the inputs' own bias."""

    @torch.enable_grad()
    def fit(self, x: Tensor, units: int) -> tuple[Tensor, Tensor]:
        target = torch.full((units,), self.sparsity)
        start = (0.02 * torch.randn(units, x.shape[1]), target.logit(), torch.zeros(x.shape[1]))
        bases, bias, offset = parameters = [own.requires_grad_() for own in start]
        optimiser = torch.optim.Adam(parameters, fused=True)
        for step in range(self.steps):
            optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - step / self.steps)
            batch = x[torch.randint(len(x), (_BATCH,))]
            hidden = F.linear(batch, bases, bias).sigmoid()
            divergence = -(target * hidden.mean(0).clamp(min=1e-6).log()).sum()  # the KL divergence, up to a constant
            divergence -= ((1 - target) * (1 - hidden.mean(0)).clamp(min=1e-6).log()).sum()
            optimiser.zero_grad()
            (self.misfit(batch, hidden, bases, bias, offset) + self.sparsity_weight * divergence).backward()
            optimiser.step()
        return bases.detach(), bias.detach()


class SparseAutoencoder(SparseLearner):
    """The units rebuild their input through a linear decoder, whose weights are the encoder's."""

    def misfit(self, x: Tensor, hidden: Tensor, bases: Tensor, bias: Tensor, offset: Tensor) -> Tensor:
        return (hidden @ bases + offset - x).square().sum(1).mean() / 2


class SparseRbm(SparseLearner):
    """A restricted Boltzmann machine with Gaussian inputs, learned by one step of contrastive divergence.

    Args:
        deviation: Of an input, given the units. At 1, noise would explain whitened vectors, and leave the units idle.
    """

    def __init__(self, deviation: float = 0.5, **options: Any) -> None:
        super().__init__(**options)
        require(deviation > 0, f"{_OPTION}.deviation must be above 0.")
        self.deviation = deviation

    def fit(self, x: Tensor, units: int) -> tuple[Tensor, Tensor]:
        bases, bias = super().fit(x / self.deviation, units)
        return bases / self.deviation, bias

    def misfit(self, x: Tensor, hidden: Tensor, bases: Tensor, bias: Tensor, offset: Tensor) -> Tensor:
        with torch.no_grad():
            dreamt = (torch.rand_like(hidden) < hidden).float() @ bases + offset + torch.randn_like(x)
            echo = F.linear(dreamt, bases, bias).sigmoid()

        def energy(visible: Tensor, active: Tensor) -> Tensor:
            """With each unit at its expected value, the gradient is the free energy's."""
            coupling = ((active.T @ visible) * bases).sum() + active.sum(0) @ bias
            return ((visible - offset).square().sum() / 2 - coupling) / len(visible)

        return energy(x, hidden.detach()) - energy(dreamt, echo)
