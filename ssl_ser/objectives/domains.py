"""What the objectives share that hide a clip's domain from the embedding."""

from ssl_ser.corpora.manifest import standard_column
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import Head
from ssl_ser.objectives.base import NothingToLearn, Objective
from ssl_ser.objectives.classification import ColumnClasses


class AgainstDomain(Objective):
    uses_unlabelled = True
    title = "This objective"  # in messages

    def __init__(self, against: str, conditional: bool, weight: float, ramp: float) -> None:
        super().__init__(weight)
        self.domain_column = self.against = standard_column(against)
        require(self.against != "label", f"{self.title} cannot be against the label. Use corpus, language or speaker.")
        require(ramp >= 0, f"{self.title}'s ramp must be 0 or more.")
        self.needs_emotion_head = self.conditional = conditional
        self.ramp = ramp

    def inspect(self, splits: Splits) -> list[Head]:
        self.domains = ColumnClasses(splits.train + splits.unlabelled, self.against)
        if len(self.domains.names) < 2:
            raise NothingToLearn(
                f"it needs two domains, but every clip's {self.against} is {self.domains.names[0]}. Add a corpus "
                "with --data.target, set `against` to speaker, or use a recipe such as wav2vec_frozen."
            )
        return []
