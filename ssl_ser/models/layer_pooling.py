"""From a standardised vector for each state to one embedding."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.errors import require
from ssl_ser.models.equaliser import Equaliser


class LayerPooling(nn.Module, ABC):
    @abstractmethod
    def build(self, states: int, width: int) -> int:
        """Make any parameters, and return the embedding's width."""

    def settings(self) -> dict[str, float]:
        """The constructor's arguments, for the model folder."""
        return {}


class WeightedLayers(LayerPooling):
    """A learned weighted sum of the states, then a projection.

    Args:
        embedding_size: Width of the embedding that the heads share.
        dropout: Dropout before and after the projection.
    """

    def __init__(self, embedding_size: int = 256, dropout: float = 0.2) -> None:
        super().__init__()
        self.embedding_size, self.dropout = embedding_size, nn.Dropout(dropout)

    def build(self, states: int, width: int) -> int:
        self.logits = nn.Parameter(torch.zeros(states))
        self.projection = nn.Linear(width, self.embedding_size)
        return self.embedding_size

    def settings(self) -> dict[str, float]:
        return {"embedding_size": self.embedding_size, "dropout": self.dropout.p}

    def weights(self) -> Tensor:
        return self.logits.softmax(0)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.project(self.mix(vectors))

    def mix(self, vectors: Tensor) -> Tensor:
        return torch.einsum("s,csw->cw", self.weights(), vectors)

    def project(self, mixed: Tensor) -> Tensor:
        return self.dropout(self.projection(self.dropout(mixed)).relu())


class JoinedLayers(LayerPooling):
    """The states side by side, with nothing to learn.

    Args:
        skip_lowest: Share of the states to leave out, from the bottom. They say more of the voice and the room.
        dropout: Dropout on the joined vector.
    """

    def __init__(self, skip_lowest: float = 0.0, dropout: float = 0.0) -> None:
        super().__init__()
        require(0 <= skip_lowest < 1, "--model.layer_pooling.skip_lowest is a share: at least 0 and below 1.")
        require(0 <= dropout < 1, "--model.layer_pooling.dropout must be at least 0 and below 1.")
        self.skip_lowest, self.dropout = skip_lowest, nn.Dropout(dropout)

    def build(self, states: int, width: int) -> int:
        self._first = int(self.skip_lowest * states)
        return (states - self._first) * width

    def settings(self) -> dict[str, float]:
        return {"skip_lowest": self.skip_lowest, "dropout": self.dropout.p}

    def forward(self, vectors: Tensor) -> Tensor:
        return self.dropout(vectors[:, self._first :].flatten(1))


class FittedFeatures(LayerPooling):
    """The states side by side, through up to three steps, in this order, that are fitted on the training clips.

    Args:
        equalise: Map each training speaker's histogram of each feature onto that of all of them. With
            --model.standardise_per_speaker, map the other speakers' too, which uses the test speakers' audio.
        select: Above 0, keep at most this many features: those with the highest F statistic over the classes.
        components: Above 0, keep at most this many principal components.
    """

    selected: Tensor  # indices, as floats like all that a model folder holds
    centre: Tensor
    axes: Tensor

    def __init__(self, equalise: bool = False, select: int = 0, components: int = 0) -> None:
        super().__init__()
        require(min(select, components) >= 0, "--model.layer_pooling.select and .components must be 0 or more.")
        self.equalise, self.select, self.components = equalise, select, components
        self.needs_fit = bool(equalise or select or components)

    def build(self, states: int, width: int) -> int:
        self.equaliser = Equaliser(states, width) if self.equalise else None
        width *= states
        if self.select:
            width = min(self.select, width)
            self.register_buffer("selected", torch.zeros(width))
        if self.components:
            self.register_buffer("centre", torch.zeros(width))
            self.register_buffer("axes", torch.zeros(width, min(self.components, width)))
        return min(self.components or width, width)

    def settings(self) -> dict[str, float]:
        return {"equalise": self.equalise, "select": self.select, "components": self.components}

    def fit(self, vectors: Tensor, labels: Sequence[str | None]) -> None:
        """The selection and the components, from vectors on the CPU that have been equalised if they are to be."""
        from sklearn.decomposition import PCA
        from sklearn.feature_selection import f_classif

        x = vectors.flatten(1).double().numpy()
        if self.select:
            require(len(set(labels) - {None}) > 1, "--model.layer_pooling.select needs emotion labels. Set it to 0.")
            known = [row for row, label in enumerate(labels) if label]
            with warnings.catch_warnings(action="ignore"):  # a constant feature scores NaN, which sorts last
                scores = f_classif(x[known], [labels[row] for row in known])[0]
            best = np.sort(np.argsort(-scores, kind="stable")[: len(self.selected)])
            self.selected.copy_(torch.from_numpy(best))
            x = x[:, best]
        if self.components:
            found = PCA(min(self.axes.shape[1], len(x)), random_state=0).fit(x)  # few clips leave some axes at 0
            self.centre.copy_(torch.from_numpy(found.mean_))
            self.axes[:, : found.n_components_].copy_(torch.from_numpy(found.components_.T.copy()))

    def forward(self, vectors: Tensor) -> Tensor:
        x = (self.equaliser(vectors) if self.equaliser else vectors).flatten(1)
        x = x[:, self.selected.long()] if self.select else x
        return (x - self.centre) @ self.axes if self.components else x


def equaliser_of(pooling: LayerPooling) -> Equaliser | None:
    return pooling.equaliser if isinstance(pooling, FittedFeatures) else None


LAYER_POOLINGS = (WeightedLayers, JoinedLayers, FittedFeatures)  # that a model folder may name
