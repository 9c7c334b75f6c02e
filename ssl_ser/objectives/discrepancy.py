"""Distances between the domains' embeddings, as losses: CORAL (Sun and Saenko, 2016) and MMD (Long et al., 2015).

Both are squared distances in some space, so one matrix over the batch's clips gives them for all pairs of domains.
"""

import numpy as np
import torch
from torch import Tensor

from ssl_ser.objectives.base import Loss, Step
from ssl_ser.objectives.domains import AgainstDomain

_BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)  # times the batch's mean squared distance


class Discrepancy(AgainstDomain):
    def products(self, x: Tensor, member: Tensor, agreement: Tensor | float) -> Tensor:
        """[domains, domains] inner products. `member` is [domains, clips], and `agreement` [clips, clips]."""
        raise NotImplementedError

    def forward(self, step: Step) -> Loss:
        """The mean over the pairs of domains that have two clips each in the batch."""
        member = self.domains.indices(step.clips) == np.arange(len(self.domains.names))[:, None]
        member = member[member.sum(1) > 1]
        if len(member) < 2:
            return Loss(0 * step.embedding.sum(), 0)
        rows = np.flatnonzero(member.any(0))
        index = step.tensor(rows, torch.long)
        agreement: Tensor | float = 1.0
        if self.conditional:
            probabilities = step.emotion_logits.detach().softmax(1)[index]
            agreement = probabilities @ probabilities.T
        products = self.products(step.embedding[index], step.tensor(member[:, rows]), agreement)
        count = len(member)
        summed = len(rows) * 2 * (count * products.trace() - products.sum()) / (count * (count - 1))
        return Loss(step.ramp(self.ramp) * summed, len(rows), {"distance": summed})


class Coral(Discrepancy):
    """Make the embedding's covariance the same in every domain: the loss is |C1 - C2|^2 / (4 width^2).

    Args:
        against: The column that holds the domain: corpus, language, speaker, or any other.
        conditional: Use the embedding times the predicted emotion, so that each class is aligned with itself.
        weight: Factor on its loss; 0 leaves the objective out.
        ramp: How fast the term grows from 0 to full strength over training; 0 starts at full strength.
    """

    title = "CORAL"

    def __init__(
        self, against: str = "corpus", conditional: bool = True, weight: float = 100.0, ramp: float = 10.0
    ) -> None:
        super().__init__(against, conditional, weight, ramp)

    def products(self, x: Tensor, member: Tensor, agreement: Tensor | float) -> Tensor:
        sizes = member.sum(1, keepdim=True)
        centring = torch.eye(len(x), device=x.device) - member.T @ (member / sizes)
        centred, shares = centring @ (x @ x.T * agreement) @ centring, member / (sizes - 1)
        return shares @ (centred / (2 * x.shape[1])).square() @ shares.T


class MeanDiscrepancy(Discrepancy):
    """Make the embedding's distribution the same in every domain: the loss is the unbiased squared MMD.

    Args:
        against: The column that holds the domain: corpus, language, speaker, or any other.
        conditional: Compare clips as far as their predicted emotions agree, so that each class is aligned with itself.
        weight: Factor on its loss; 0 leaves the objective out.
        ramp: How fast the term grows from 0 to full strength over training; 0 starts at full strength.
    """

    title = "MMD"

    def __init__(
        self, against: str = "corpus", conditional: bool = True, weight: float = 1.0, ramp: float = 10.0
    ) -> None:
        super().__init__(against, conditional, weight, ramp)

    def products(self, x: Tensor, member: Tensor, agreement: Tensor | float) -> Tensor:
        gram, others = x @ x.T, 1 - torch.eye(len(x), device=x.device)
        squared = (gram.diagonal()[:, None] + gram.diagonal() - 2 * gram).clamp(min=0)
        # The bandwidth keeps its gradient, so that shrinking the embedding gains nothing.
        relative = squared / (squared.sum() / others.sum()).clamp(min=1e-6)
        kernel = torch.stack([(-relative / width).exp() for width in _BANDWIDTHS]).mean(0)
        return member @ (kernel * agreement * others) @ member.T / (member @ others @ member.T)
