"""Domain-adversarial training (Ganin et al., 2016), plain or conditioned on the class (Long et al., 2018)."""

from torch import Tensor, nn

from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Step
from ssl_ser.objectives.domains import AgainstDomain


class Adversary(AgainstDomain):
    """A discriminator learns each clip's domain from the embedding, while the model learns to hide it.

    Args:
        against: The column that holds the domain: corpus, language, speaker, or any other.
        conditional: Show the discriminator the predicted emotion too, so that each class is aligned with itself.
        weight: Factor on its loss; 0 leaves the objective out.
        ramp: How fast the reversed gradient grows from 0 to full strength over training; 0 starts at full strength.
        hidden_size: Width of the discriminator.
    """

    title = "The adversary"

    def __init__(
        self,
        against: str = "corpus",
        conditional: bool = True,
        weight: float = 1.0,
        ramp: float = 10.0,
        hidden_size: int = 256,
    ) -> None:
        super().__init__(against, conditional, weight, ramp)
        self.hidden_size = hidden_size

    def build(self, model: EmotionModel) -> None:
        inputs = model.embedding_size * (len(model.labels) if self.conditional else 1)
        self.discriminator = nn.Sequential(
            nn.Linear(inputs, self.hidden_size), nn.ReLU(), nn.Linear(self.hidden_size, len(self.domains.names))
        )

    def forward(self, step: Step) -> Loss:
        strength = step.ramp(self.ramp)
        x = reverse_gradient(step.embedding, strength)
        if self.conditional:
            x = (step.emotion_logits.detach().softmax(1)[:, :, None] * x[:, None]).flatten(1)
        loss = self.domains.loss(step, self.discriminator(x))
        loss.sums = {"domain_accuracy": loss.sums["accuracy"], "strength": step.tensor([strength * loss.count])[0]}
        return loss


def reverse_gradient(x: Tensor, strength: float) -> Tensor:
    """The same values; the gradient that flows back through them is multiplied by -strength."""
    return x.detach() - strength * (x - x.detach())
