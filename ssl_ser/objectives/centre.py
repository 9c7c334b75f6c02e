"""Centre loss (Wen, Zhang, Li and Qiao, 2016)."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Objective, Step


class CentreLoss(Objective):
    """Draw each labelled clip's embedding towards the centre of its class, by half their squared distance.

    Args:
        weight: Factor on its loss; 0 leaves the objective out. The distance is summed over the embedding's width.
        rate: How far each batch moves the centres towards its clips.
    """

    needs_emotion_head = True  # alone, it would draw all clips to one point
    centres: Tensor  # [classes, embedding size]

    def __init__(self, weight: float = 0.01, rate: float = 0.5) -> None:
        super().__init__(weight)
        require(0 < rate <= 1, "The centre loss's rate must be above 0 and at most 1.")
        self.rate = rate

    def build(self, model: EmotionModel) -> None:
        require(
            model.tunes_vectors or list(model.layer_pooling.parameters()),
            "Centre loss cannot move this model's embedding. Tune the encoder, or use --model.layer_pooling "
            "WeightedLayers.",
        )
        self.register_buffer("centres", torch.zeros(len(model.labels), model.embedding_size))

    def forward(self, step: Step) -> Loss:
        classes = step.model.labels
        known = {row: classes.index(clip.label) for row, clip in enumerate(step.clips) if clip.label in classes}
        rows, labels = (step.tensor(list(own), torch.long) for own in (known.keys(), known.values()))
        offsets = step.model.layer_pooling(_with_fixed_spread(step.views.augmented()))[rows] - self.centres[labels]
        self._follow(offsets.detach(), labels)
        return Loss(offsets.square().sum() / 2, len(known))

    def _follow(self, offsets: Tensor, labels: Tensor) -> None:
        """The paper's rule, over all ranks' clips. A batch that overflowed is passed over."""
        sums = offsets.new_zeros(len(self.centres), offsets.shape[1] + 1)
        sums.index_add_(0, labels, F.pad(offsets, (0, 1), value=1))  # the last column counts the clips
        if dist.is_initialized():
            dist.all_reduce(sums)
        self.centres += (self.rate * sums[:, :-1] / (1 + sums[:, -1:])).nan_to_num(0, 0, 0)


def _with_fixed_spread(vectors: Tensor) -> Tensor:
    """The same values, but their gradient can neither shift nor shrink the batch as a whole.

    The standardiser would undo that, so a tuned encoder would be told to shrink again, until only rounding is left.
    """
    offsets = vectors - vectors.mean(0)
    unit = offsets * (offsets.square().mean(0) + 1e-6).rsqrt()
    return vectors.detach() + (unit - unit.detach()) * offsets.detach().square().mean(0).sqrt()
