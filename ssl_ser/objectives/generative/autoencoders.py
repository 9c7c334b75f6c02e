"""Denoising (Vincent et al., 2008), variational (Kingma and Welling, 2014) and adversarial (Makhzani et al., 2016)."""

import torch
from torch import nn

from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Step
from ssl_ser.objectives.generative.base import Autoencoder, Discriminator, squared_error


class DenoisingAutoencoder(Autoencoder):
    """Rebuild each clip's vector from the embedding of a noisy copy.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        noise: Deviation of the Gaussian noise. The layer pooling's dropout corrupts the copy too.
    """

    def __init__(self, weight: float = 10.0, noise: float = 0.25) -> None:
        super().__init__(weight)
        require(noise >= 0, "The autoencoder's noise must be 0 or more.")
        self.noise = noise

    def forward(self, step: Step) -> Loss:
        pooling, x = self.inputs(step)
        embedding = pooling.project(x + self.noise * torch.randn_like(x))
        return Loss(squared_error(self.decoder(embedding), x), len(x))


class VariationalAutoencoder(Autoencoder):
    """The projection gives the mean of a Gaussian code, which must rebuild the vector and stay near N(0, I).

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        beta: Factor on the divergence from the prior. At 1, the loss is the negative evidence bound of a decoder with
            unit variance, for each feature and but for a constant.
    """

    def __init__(self, weight: float = 3.0, beta: float = 0.1) -> None:
        super().__init__(weight)
        require(beta >= 0, "The autoencoder's beta must be 0 or more.")
        self.beta = beta

    def build(self, model: EmotionModel) -> None:
        super().build(model)
        self.log_variance = nn.Linear(self.decoder.out_features, self.decoder.in_features)

    def forward(self, step: Step) -> Loss:
        pooling, x = self.inputs(step)
        mean, log_variance = pooling.projection(x), self.log_variance(x).clamp(-20, 10)  # an outlier must not overflow
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        error = squared_error(self.decoder(code), x)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        return Loss(error / 2 + self.beta * divergence / x.shape[1], len(x), {"error": error, "divergence": divergence})


class AdversarialAutoencoder(Autoencoder):
    """The projection's output must rebuild the vector, and pass with a discriminator for a draw from N(0, I).

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        strength: Factor on the loss for being found out by the discriminator.
        hidden_size: Width of the discriminator.
    """

    def __init__(self, weight: float = 1.0, strength: float = 0.001, hidden_size: int = 128) -> None:
        super().__init__(weight)
        require(strength >= 0 and hidden_size > 0, "strength must be 0 or more, and hidden_size 1 or more.")
        self.strength, self.hidden_size = strength, hidden_size

    def build(self, model: EmotionModel) -> None:
        super().build(model)
        self.discriminator = Discriminator(model.embedding_size, self.hidden_size)

    def forward(self, step: Step) -> Loss:
        pooling, x = self.inputs(step)
        code = pooling.projection(x)
        error = squared_error(self.decoder(code), x)
        contest, accuracy = self.discriminator(torch.randn_like(code), code, self.strength)
        return Loss(error + contest, len(x), {"error": error, "discriminator_accuracy": accuracy})
