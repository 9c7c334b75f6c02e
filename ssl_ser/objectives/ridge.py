"""A class-balanced ridge classifier, solved in closed form."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.clips import Clip
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import ClassHead, Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Embed, Objective
from ssl_ser.objectives.emotion import balanced_weights


class RidgeProbe(Objective):
    """Solve the emotion head without gradient steps.

    Args:
        penalty: The ridge penalty, as a multiple of the number of features.
    """

    has_gradient = False
    scored_column = "label"

    def __init__(self, penalty: float = 0.3) -> None:
        super().__init__()
        require(penalty > 0, "The ridge penalty must be above 0.")
        self.penalty = penalty

    def inspect(self, splits: Splits) -> list[Head]:
        return [ClassHead("label", splits.classes)]

    def prepare(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        self._solve(model, splits.train, embed)

    def finish(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        """Validation has set the temperature and has nothing to select, so its speakers can now be learned from."""
        self._solve(model, splits.train + splits.validation, embed)

    def _solve(self, model: EmotionModel, clips: list[Clip], embed: Embed) -> None:
        clips = [clip for clip in clips if clip.label]
        labels = torch.tensor([model.labels.index(str(clip.label)) for clip in clips])
        weight, bias = solve_ridge(embed(clips), labels, len(model.labels), self.penalty * model.embedding_size)
        model.head_of["label"].linear.load_state_dict({"weight": weight, "bias": bias})


def solve_ridge(features: Tensor, labels: Tensor, classes: int, penalty: float) -> tuple[Tensor, Tensor]:
    """Regress on targets of -1 and 1 with an unpenalised bias, through the smaller of the two Gram matrices."""
    targets = 2 * F.one_hot(labels, classes).float() - 1
    weights = torch.from_numpy(balanced_weights(labels.bincount(minlength=classes).numpy())).float()[labels]
    centre, offset = weights @ features / weights.sum(), weights @ targets / weights.sum()
    x, y = (features - centre).mul_(weights.sqrt()[:, None]), (targets - offset) * weights.sqrt()[:, None]
    few_clips = len(x) < x.shape[1]
    gram = x @ x.T if few_clips else x.T @ x
    gram.diagonal().add_(penalty)
    solution = x.T @ torch.linalg.solve(gram, y) if few_clips else torch.linalg.solve(gram, x.T @ y)
    return solution.T, offset - centre @ solution
