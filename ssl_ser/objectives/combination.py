"""A recipe's objectives together: what they need, and whether they go with each other."""

import logging

from ssl_ser.data.folds import Columns
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require, some
from ssl_ser.models.heads import Head
from ssl_ser.objectives.base import NothingToLearn, Objective
from ssl_ser.objectives.pretext.base import Pretext

log = logging.getLogger(__name__)


class Combination(dict[str, Objective]):
    @property
    def has_gradient(self) -> bool:
        return any(objective.has_gradient for objective in self.values())

    @property
    def pretexts(self) -> list[Pretext]:
        return [objective for objective in self.values() if isinstance(objective, Pretext)]

    @property
    def only_pretrains(self) -> bool:
        """Whether all gradients come from pretext tasks. A closed-form head may still judge the outcome."""
        return self.has_gradient and all(own in self.pretexts for own in self.values() if own.has_gradient)

    @property
    def trains_embedding(self) -> bool:
        return any(own.has_gradient and own.uses_embedding for own in self.values())

    def columns(self) -> Columns:
        scored = [name for objective in self.values() if (name := objective.scored_column)]
        require(
            scored or self.only_pretrains,
            "No objective learns anything that can be tested. Give Emotion or Dimension a weight.",
        )
        domains = [name for objective in self.values() if (name := objective.domain_column)]
        return Columns(scored if scored and "label" not in scored else ["label"], domains)

    def inspect(self, splits: Splits, tuned: bool, augmented: bool) -> list[Head]:
        """Check them against the data, drop the optional ones that it cannot feed, and collect their heads."""
        heads: list[Head] = []
        for name, objective in list(self.items()):
            try:
                heads += objective.inspect(splits)
            except NothingToLearn as error:
                require(objective.optional, f"Objective '{name}' cannot run: {error}")
                log.info(f"Leaving out the objective '{name}': {str(error).split('. ')[0]}.")
                del self[name]
        columns = [head.column for head in heads]
        require(len(set(columns)) == len(columns), f"Two objectives predict the same column, among: {some(columns)}.")
        for name, objective in self.items():
            require(
                "label" in columns or not objective.needs_emotion_head,
                f"Objective '{name}' needs emotion predictions. Give an Emotion objective a weight.",
            )
            require(
                objective.has_gradient or self.only_pretrains or not (self.has_gradient or tuned),
                f"Objective '{name}' is solved once, which any training would undo. Use it alone, on a frozen encoder, "
                "or beside pretext tasks.",
            )
            require(
                augmented or not objective.needs_augmentation,
                f"Objective '{name}' compares two views of a clip. Vary them, as by --model.augmentation.crop 0.5",
            )
        return heads
