"""A linear support vector machine, kept as the ordinary linear head."""

from pathlib import Path

import torch
from torch import Tensor

from ssl_ser.encoders.engineered.patches import PatchEncoder
from ssl_ser.encoders.engineered.picture import draw_bases
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.closed_form import NEVER, ClosedForm, Linear
from ssl_ser.storage import atomically

BASES = "bases.png"
_BIAS_INPUT = 10  # liblinear penalises the bias as a weight, and so hardly at all if its input is large


class LinearSvm(ClosedForm):
    """Each class against the rest, with the squared hinge loss and balanced classes.

    Args:
        penalty: On the squared weights, as a multiple of the features' total variance. For standardised features,
            scikit-learn's C is 1 / (2 * penalty * their number).
        optional: Leave it out, rather than stop, when a pretraining run has no labels.
    """

    def __init__(self, penalty: float = 0.3, optional: bool = False) -> None:
        super().__init__(penalty, optional)
        self._bases: Tensor | None = None

    def build(self, model: EmotionModel) -> None:
        if isinstance(model.encoder, PatchEncoder):
            self._bases = model.encoder.spectrogram_bases()

    def solve(self, features: Tensor, labels: Tensor, weights: Tensor) -> Linear:
        from sklearn.svm import LinearSVC

        centre, scale = features.mean(0), features.var(0, correction=0).sum().sqrt().clamp(min=1e-8)
        x, basis = (features - centre) / scale, None
        if len(x) < x.shape[1]:  # the solution lies in the span of the clips, where it is found sooner
            basis, coordinates = torch.linalg.qr(x.T)
            x = coordinates.T
        weight, bias = torch.zeros(len(self.classes), x.shape[1]), torch.full((len(self.classes),), NEVER)
        rows, present = x.double().contiguous().numpy(), labels.unique()
        bias[present] = 0
        for index in present if len(present) > 1 else ():
            machine = LinearSVC(C=1 / (2 * self.penalty), dual=False, tol=1e-6, intercept_scaling=_BIAS_INPUT)
            machine.fit(rows, (labels == index).numpy(), weights.numpy())
            weight[index], bias[index] = torch.from_numpy(machine.coef_[0]), machine.intercept_.item()
        weight = (weight if basis is None else weight @ basis.T) / scale
        return weight, bias - weight @ centre

    def save(self, folder: Path, name: str) -> None:
        if self._bases is not None:
            with atomically(folder / BASES) as scratch:
                scratch.write_bytes(draw_bases(self._bases))
