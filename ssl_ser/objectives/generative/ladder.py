"""The ladder network (Rasmus et al., 2015), which Parthasarathy and Busso brought to emotion recognition."""

import torch
from torch import Tensor, nn

from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Step
from ssl_ser.objectives.generative.base import Autoencoder, squared_error

_RUNGS = ("input", "embedding", "output")


class Ladder(Autoencoder):
    """Add noise at the input, the embedding and the logits. A decoder denoises each, helped by the one above.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        noise: Deviation of the noise at each rung, where clean values have a deviation of 1.
        costs: Factors on the errors at the input, the embedding and the logits.
    """

    needs_emotion_head = True

    def __init__(
        self, weight: float = 1.0, noise: float = 0.5, costs: tuple[float, float, float] = (1.0, 1.0, 1.0)
    ) -> None:
        super().__init__(weight)
        require(noise > 0, "The ladder's noise must be above 0, or its decoder would only copy.")
        require(min(costs) >= 0, "The ladder's costs must be 0 or more.")
        self.noise, self.costs = noise, costs

    def build(self, model: EmotionModel) -> None:
        super().build(model)
        self.top_decoder = nn.Linear(len(model.labels), model.embedding_size)
        widths = (self.decoder.out_features, model.embedding_size, len(model.labels))
        self.combinators = nn.ModuleList(map(Combinator, widths))

    def forward(self, step: Step) -> Loss:
        pooling, clean = self.inputs(step)
        head, noisy, rungs = step.model.head_of["label"], clean, []
        for layer in (lambda x: x, pooling.projection, lambda x: head(x.relu())):
            clean, noisy = layer(clean), layer(noisy)
            # The paper's encoder has batch norm. A shipped model must not, so only what the decoder sees is normalised.
            mean, deviation = _moments(clean)
            noisy = noisy + self.noise * deviation * torch.randn_like(noisy)
            rungs.append(((clean - mean) / deviation, (noisy - mean) / deviation))
        above, errors = noisy.softmax(1), {}
        for rung, down in ((2, lambda x: x), (1, self.top_decoder), (0, self.decoder)):
            (target, lateral), hint = rungs[rung], down(above)
            mean, deviation = _moments(hint)
            above = self.combinators[rung](lateral, (hint - mean) / deviation)
            errors[f"{_RUNGS[rung]}_error"] = squared_error(above, target)
        total = torch.stack([cost * own for cost, own in zip(self.costs[::-1], errors.values(), strict=True)]).sum()
        return Loss(total, len(clean), errors) if len(clean) > 1 else Loss(0 * total, 0)  # one clip has no deviation


class Combinator(nn.Module):
    """The best denoiser for a unit that is Gaussian, with a mean and a variance that depend on the layer above."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # a1 to a10 of the paper, flat so that weight decay leaves them alone. Here it starts by halving its input.
        start = torch.tensor([[0.0, 1, 0, 0, 0], [0, 1, 0, 0, 0.5]])
        self.coefficients = nn.Parameter(start.T[:, :, None].repeat(1, 1, width).flatten())

    def forward(self, lateral: Tensor, hint: Tensor) -> Tensor:
        height, steepness, shift, slope, offset = self.coefficients.view(5, 2, 1, -1)
        mean, trust = height * (steepness * hint + shift).sigmoid() + slope * hint + offset
        return mean + trust * (lateral - mean)


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean(0)
    return mean, ((x - mean).square().mean(0) + 1e-5).sqrt()
