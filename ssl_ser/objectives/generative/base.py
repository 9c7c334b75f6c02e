"""What the autoencoders and the GAN share. They model the weighted sum of layers, which the projection takes in."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.errors import InputError
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Objective, Step


def weighted_layers(model: EmotionModel) -> WeightedLayers:
    if not isinstance(model.layer_pooling, WeightedLayers):
        raise InputError(
            f"Autoencoders and the GAN work through a learned projection, which {type(model.layer_pooling).__name__} "
            "lacks. Set --model.layer_pooling to WeightedLayers."
        )
    return model.layer_pooling


class Autoencoder(Objective):
    """Its encoder is the model's own projection. It learns from every clip of a batch, with a label or without."""

    uses_unlabelled, adapts = True, False

    def build(self, model: EmotionModel) -> None:
        projection = weighted_layers(model).projection
        self.decoder = nn.Linear(projection.out_features, projection.in_features)

    def inputs(self, step: Step) -> tuple[WeightedLayers, Tensor]:
        """The [clips, width] vectors pass no gradient back, or the layers below could make them easy to rebuild."""
        pooling = weighted_layers(step.model)
        return pooling, pooling.mix(step.views.augmented()).detach()


def squared_error(rebuilt: Tensor, original: Tensor) -> Tensor:
    """Summed over clips, and averaged over features."""
    return F.mse_loss(rebuilt, original, reduction="sum") / original.shape[1]


class Discriminator(nn.Module):
    """Tells genuine vectors from made ones. One loss trains both sides, since each is detached in the other's term."""

    def __init__(self, inputs: int, hidden_size: int) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(inputs, hidden_size), nn.LeakyReLU(0.2), nn.Linear(hidden_size, 1))

    def forward(self, genuine: Tensor, made: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy, each summed over the pairs of rows. `strength` weighs the maker's term."""
        for_genuine, for_made = self.network(torch.stack([genuine, made]).detach())
        margins = torch.cat([for_genuine, -for_made])
        # Reversing the discriminator's own gradient would leave the maker with none, once it is always found out.
        fixed = {name: own.detach() for name, own in self.network.named_parameters()}
        found_out = F.softplus(-torch.func.functional_call(self.network, fixed, made)).sum()
        return F.softplus(-margins).sum() / 2 + strength * found_out, (margins > 0).sum() / 2
