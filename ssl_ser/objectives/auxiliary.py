"""A second classification task beside emotion."""

from torch import nn

from ssl_ser.corpora.manifest import standard_column
from ssl_ser.data.splits import Splits
from ssl_ser.models.heads import ClassHead, Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, NothingToLearn, Objective, Step
from ssl_ser.objectives.classification import ColumnClasses


class Auxiliary(Objective):
    """Also predict the classes of a column. Clips without a value are masked.

    Args:
        column: Such as sex, intensity or speaker. A speaker head is not shipped, since new speakers have no class.
        weight: Factor on its loss; 0 leaves the objective out.
        optional: Leave it out, rather than stop, when the data lacks the column.
    """

    def __init__(self, column: str, weight: float = 1.0, optional: bool = False) -> None:
        super().__init__(weight, optional)
        self.column = standard_column(column)

    def inspect(self, splits: Splits) -> list[Head]:
        self.classes = ColumnClasses(splits.train, self.column)
        if len(self.classes.names) < 2:
            raise NothingToLearn(f"'{self.column}' is always {self.classes.names[0]}. Choose a column that varies.")
        return [] if self.column == "speaker" else [ClassHead(self.column, self.classes.names)]

    def build(self, model: EmotionModel) -> None:
        shipped = self.column in model.head_of
        self.private_head = None if shipped else nn.Linear(model.embedding_size, len(self.classes.names))

    def forward(self, step: Step) -> Loss:
        head = self.private_head or step.model.head_of[self.column]
        return self.classes.loss(step, head(step.embedding), hidden=step.unlabelled)
