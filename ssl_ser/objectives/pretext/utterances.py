"""Contrast between whole clips: SimCLR's loss (Chen et al., 2020), and its supervised form (Khosla et al., 2020)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, NothingToLearn, Step
from ssl_ser.objectives.pretext.base import Pretext, direction


class UtteranceContrastive(Pretext):
    """Draw two augmented views of a clip together, and push the batch's other clips away.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        supervised: Also draw clips of the same class together. A clip without a label has only its other view.
        temperature: Divides the cosine similarities.
        size: Width of the projection in which clips are compared. It is not shipped.
    """

    def __init__(
        self, weight: float = 1.0, supervised: bool = False, temperature: float = 0.1, size: int = 128
    ) -> None:
        super().__init__(weight)
        require(min(temperature, size) > 0, "temperature and size must be above 0.")
        self.supervised, self.temperature, self.size = supervised, temperature, size
        self.needs_augmentation = self.uses_unlabelled = not supervised

    def inspect(self, splits: Splits) -> list[Head]:
        if self.supervised and not splits.classes:
            raise NothingToLearn("its supervised form needs classes. Give a labelled corpus with --data.train.")
        return []

    def build(self, model: EmotionModel) -> None:
        hidden = 2 * self.size
        self.projection = nn.Sequential(
            nn.Linear(model.embedding_size, hidden), nn.ReLU(), nn.Linear(hidden, self.size)
        )

    def forward(self, step: Step) -> Loss:
        second = step.model.layer_pooling(step.views.augmented(1))
        vectors = F.normalize(self.projection(torch.cat([step.embedding, second])))
        # Copies of a clip in one batch are each other's views.
        kinds = np.array([f"={c.label}" if self.supervised and c.label else c.content for c in step.clips] * 2)
        others = ~np.eye(len(kinds), dtype=bool)
        positive = (kinds[:, None] == kinds) & others
        if not self.training and positive.sum() == others.sum():  # no negatives, so a perfect score for nothing
            return Loss(vectors.sum(), 0)
        shares = step.tensor(positive / positive.sum(1, keepdims=True))
        logits = (vectors @ vectors.T / self.temperature).masked_fill(step.tensor(~others, torch.bool), -1e4)
        # Where a clip has others of its class, finding its own second view would be too easy to tell anything.
        contents = np.array([clip.content for clip in step.clips] * 2)
        different = contents[:, None] != contents
        offered = np.where((positive & different).any(1, keepdims=True), different, others)
        nearest = logits.masked_fill(step.tensor(~offered, torch.bool), -1e4).argmax(1, keepdim=True)
        sums = {
            "accuracy": (shares.gather(1, nearest) > 0).sum(),
            "chance": step.tensor([((positive & offered).sum(1) / offered.sum(1)).sum()])[0],
            "direction": direction(vectors),
        }
        return Loss(F.cross_entropy(logits, shares, reduction="sum"), len(kinds), sums)
