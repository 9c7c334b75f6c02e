"""Regularised linear discriminant analysis (Friedman, 1989), which can teach itself on the target corpus."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Embed
from ssl_ser.objectives.closed_form import NEVER, ClosedForm, Linear, clip_weights, solve_penalised


class Discriminant(ClosedForm):
    """Choose the nearest class mean, after damping the directions in which a class varies, such as the speaker's.

    Args:
        penalty: Added to the diagonal of the scatter within classes, as a multiple of the number of features.
        self_training_rounds: With a target, solve again this often, each time with more of its surest clips.
        target_share: Share of the target's clips that the last round may take, in equal parts for the classes.
    """

    def __init__(self, penalty: float = 0.5, self_training_rounds: int = 4, target_share: float = 0.9) -> None:
        super().__init__(penalty)
        require(self_training_rounds >= 0, "self_training_rounds must be 0 or more.")
        require(0 < target_share <= 1, "target_share must be above 0 and at most 1.")
        self.rounds, self.target_share = self_training_rounds, target_share

    def solve(self, features: Tensor, labels: Tensor, weights: Tensor) -> Linear:
        member = F.one_hot(labels, len(self.classes)) * weights[:, None]
        present, penalty = member.sum(0) > 0, self.penalty * features.shape[1]
        means = (member / member.sum(0).clamp(min=1e-12)).T @ features
        centre = means[present].mean(0)
        x, offsets = (features - means[labels]).mul_(weights.sqrt()[:, None]), (means - centre).T * present
        if len(x) < x.shape[1]:  # Woodbury's identity, for the smaller matrix
            solution = (offsets - x.T @ solve_penalised(x @ x.T, penalty, x @ offsets)) / penalty
        else:
            solution = solve_penalised(x.T @ x, penalty, offsets)
        # The class means get the same scores however many clips there are, so one temperature fits each solution.
        weight = solution.T / (offsets * solution).sum(0)[present].mean().clamp(min=1e-12)
        return weight, torch.where(present, -((means + centre) / 2 * weight).sum(1), NEVER)

    def finish(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        known = self.labelled(splits.train + splits.validation, embed)
        head = self.solve(*known)
        if self.rounds and (clips := [clip for clip in splits.unlabelled if clip.corpus in splits.targets]):
            head = self.teach_itself(head, known, embed(clips))
        self.install(model, head)

    def teach_itself(self, head: Linear, known: tuple[Tensor, Tensor, Tensor], target: Tensor) -> Linear:
        for done in range(self.rounds):
            scores = F.linear(target, *head)
            scores -= scores.mean(0)  # or a class that the shift favours would swallow the others
            top, guesses = scores.topk(2)
            surest = (top[:, 0] - top[:, 1]).argsort(descending=True, stable=True)
            quota = int(len(target) * self.target_share * (done + 1) / self.rounds / len(self.classes))
            taken = torch.cat([surest[guesses[surest, 0] == index][:quota] for index in known[1].unique()])
            if len(taken):
                added = (target[taken], guesses[taken, 0], clip_weights(guesses[taken, 0]))
                head = self.solve(*(torch.cat(pair) for pair in zip(known, added, strict=True)))
        return head
