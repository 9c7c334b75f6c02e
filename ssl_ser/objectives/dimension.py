"""Regression on a rated dimension, with the concordance correlation coefficient (Lin, 1989) as the loss."""

import torch
from torch import Tensor

from ssl_ser.corpora.manifest import standard_column
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import Head, ValueHead
from ssl_ser.objectives.base import Loss, NothingToLearn, Objective, Step, column_values


class Dimension(Objective):
    """Predict a number, with the loss 1 - CCC. Clips without a value are masked.

    Args:
        column: Such as arousal or valence.
        low: The bottom of the rating scale. By default, the lowest training value.
        high: The top of the rating scale. By default, the highest training value.
        weight: Factor on its loss; 0 leaves the objective out.
        optional: Leave it out, rather than stop, when the data lacks the column.
    """

    def __init__(
        self,
        column: str,
        low: float | None = None,
        high: float | None = None,
        weight: float = 1.0,
        optional: bool = False,
    ) -> None:
        super().__init__(weight, optional)
        self.scored_column = self.column = standard_column(column)
        self.low, self.high = low, high

    def inspect(self, splits: Splits) -> list[Head]:
        column_values(splits.train, self.column)
        values = [value for clip in splits.train if (value := clip.number(self.column)) is not None]
        for clip in splits.validation + splits.test:
            clip.number(self.column)
        lowest, highest = min(values), max(values)
        if lowest == highest:
            raise NothingToLearn(f"'{self.column}' is always {lowest:g}. Choose a column that varies.")
        low, high = (lowest if self.low is None else self.low), (highest if self.high is None else self.high)
        require(
            low <= lowest and highest <= high,
            f"'{self.column}' runs from {lowest:g} to {highest:g}, outside its scale of {low:g} to {high:g}. "
            "Correct `low` and `high`, and leave missing ratings empty.",
        )
        return [ValueHead(self.column, low, high)]

    def forward(self, step: Step) -> Loss:
        head = step.model.head_of[self.column]
        assert isinstance(head, ValueHead)
        values = {i: clip.number(self.column) for i, clip in enumerate(step.clips) if not step.unlabelled[i]}
        rated = {i: head.encode(value) for i, value in values.items() if value is not None}
        predicted = head(step.embedding)[step.tensor(list(rated), torch.long), 0]
        if len(rated) < 2:  # one clip has no correlation
            return Loss(0 * predicted.sum(), 0)
        return Loss(len(rated) * (1 - concordance(predicted, step.tensor(list(rated.values())))), len(rated))


def concordance(x: Tensor, y: Tensor) -> Tensor:
    covariance = ((x - x.mean()) * (y - y.mean())).mean()
    return 2 * covariance / (x.var(correction=0) + y.var(correction=0) + (x.mean() - y.mean()).square() + 1e-8)
