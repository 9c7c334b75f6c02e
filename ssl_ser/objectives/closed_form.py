"""What the objectives share that solve the emotion head without gradient steps."""

import torch
from torch import Tensor

from ssl_ser.data.clips import Clip
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import ClassHead, Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Embed, NothingToLearn, Objective
from ssl_ser.objectives.emotion import balanced_weights

Linear = tuple[Tensor, Tensor]  # weight [classes, features] and bias
NEVER = -1e4  # the bias of a class without clips


class ClosedForm(Objective):
    has_gradient = False
    scored_column = "label"

    def __init__(self, penalty: float, optional: bool = False) -> None:
        super().__init__(optional=optional)
        require(penalty > 0, "The penalty must be above 0.")
        self.penalty = penalty

    def inspect(self, splits: Splits) -> list[Head]:
        if not splits.classes:
            raise NothingToLearn("there are no labelled clips. Give some with --data.train.")
        self.classes = splits.classes
        return [ClassHead("label", splits.classes)]

    def solve(self, features: Tensor, labels: Tensor, weights: Tensor) -> Linear:
        raise NotImplementedError

    def prepare(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        self.install(model, self.solve(*self.labelled(splits.train, embed)))

    def finish(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        """Validation has set the temperature and has nothing to select, so its speakers can now be learned from."""
        self.install(model, self.solve(*self.labelled(splits.train + splits.validation, embed)))

    def labelled(self, clips: list[Clip], embed: Embed) -> tuple[Tensor, Tensor, Tensor]:
        """Features, labels, and weights that balance the classes."""
        clips = [clip for clip in clips if clip.label]
        labels = torch.tensor([self.classes.index(str(clip.label)) for clip in clips])
        return embed(clips), labels, clip_weights(labels)

    def install(self, model: EmotionModel, head: Linear) -> None:
        model.head_of["label"].linear.load_state_dict(dict(zip(("weight", "bias"), head, strict=True)))


def clip_weights(labels: Tensor) -> Tensor:
    return torch.from_numpy(balanced_weights(labels.bincount().numpy())).float()[labels]


def solve_penalised(gram: Tensor, penalty: float, right_side: Tensor) -> Tensor:
    """(gram + penalty I)^-1 right_side. It overwrites `gram`."""
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(right_side, torch.linalg.cholesky(gram))
