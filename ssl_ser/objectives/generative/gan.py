"""A conditional GAN (Mirza and Osindero, 2014) that learns from mixup's blends, after Latif et al. (2020)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Objective, Step
from ssl_ser.objectives.emotion import balanced_weights
from ssl_ser.objectives.generative.base import Discriminator, squared_error, weighted_layers
from ssl_ser.objectives.mixup import blend

_MEMORY_CLIPS = 100  # of a class: about how far back its running mean looks


class ConditionalGan(Objective):
    """Generate vectors for each class, the more the scarcer it is, and learn the emotions from them too.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        synthetic: Weight of the cross-entropy on synthetic vectors.
        mixup: The GAN learns from blends of two clips and their labels, in shares from Beta(mixup, mixup); at 0, from
            the clips as they are.
        strength: Factor on the generator's loss for being found out, beside its error in rebuilding a blend.
        ramp: How fast the synthetic vectors' weight grows over training, since the first ones are poor.
        hidden_size: Width of the code, the generator and the discriminator.
    """

    needs_emotion_head = True
    means: Tensor  # [classes, width]
    seen: Tensor  # [classes, 1]: how many clips each mean stands for

    def __init__(
        self,
        weight: float = 1.0,
        synthetic: float = 1.0,
        mixup: float = 0.4,
        strength: float = 0.01,
        ramp: float = 10.0,
        hidden_size: int = 128,
    ) -> None:
        super().__init__(weight)
        require(
            min(synthetic, mixup, strength, ramp) >= 0 and hidden_size > 0,
            "The GAN's synthetic, mixup, strength and ramp must be 0 or more, and its hidden_size 1 or more.",
        )
        self.synthetic, self.mixup, self.strength = synthetic, mixup, strength
        self.ramp, self.hidden_size = ramp, hidden_size

    def inspect(self, splits: Splits) -> list[Head]:
        self.classes = splits.classes
        self.totals = np.array([sum(clip.label == name for clip in splits.train) for name in self.classes])
        return []

    def build(self, model: EmotionModel) -> None:
        width, classes, hidden = weighted_layers(model).projection.in_features, len(self.classes), self.hidden_size
        self.coder = nn.Linear(width, hidden)
        self.generator = nn.Sequential(nn.Linear(hidden + classes, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, width))
        self.discriminator = Discriminator(width + classes, hidden)
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("seen", torch.zeros(classes, 1))

    def encode(self, vectors: Tensor, labels: Tensor) -> Tensor:
        """Codes describe how a vector departs from its class's mean, so a scarce class can borrow a common one's."""
        return self.coder(vectors - labels @ self.means)

    def generate(self, codes: Tensor, labels: Tensor) -> Tensor:
        return labels @ self.means + self.generator(torch.cat([codes, labels], 1))

    def forward(self, step: Step) -> Loss:
        pooling = weighted_layers(step.model)
        real, labels = self._examples(step)
        codes = self.encode(real, labels)
        error = squared_error(self.generate(codes, labels), real)
        made = self.generate(codes.roll(1, 0), labels)  # each label, with another clip's code
        contest, accuracy = self.discriminator(*(torch.cat([own, labels], 1) for own in (real, made)), self.strength)

        scarcity = balanced_weights(self.totals)
        wanted = self._one_hot(step, step.random.choice(len(scarcity), len(real), p=scarcity / scarcity.sum()))
        with torch.no_grad():  # or the generator would learn to make easy examples
            synthetic = self.generate(codes, wanted)
        logits = step.model.head_of["label"](pooling.project(synthetic))
        learned = F.cross_entropy(logits, wanted * (self.seen.T > 0), reduction="sum")
        total = error + contest + self.synthetic * step.ramp(self.ramp) * learned
        return Loss(total, len(real), {"error": error, "discriminator_accuracy": accuracy, "synthetic_error": learned})

    @torch.no_grad()
    def _examples(self, step: Step) -> tuple[Tensor, Tensor]:
        """Blends of the labelled clips, and their labels. The GAN follows the model's vectors, and never bends them."""
        rows = [i for i, clip in enumerate(step.clips) if clip.label]
        labels = self._one_hot(step, [self.classes.index(str(step.clips[i].label)) for i in rows])
        real = weighted_layers(step.model).mix(step.views.augmented())[step.tensor(rows, torch.long)]
        added = labels.sum(0)[:, None]
        self.seen.clamp_(max=_MEMORY_CLIPS).add_(added)
        self.means += (labels.T @ real - added * self.means) / self.seen.clamp(min=1)
        if not self.mixup:
            return real, labels
        blends, labels = blend(step, real[:, None], labels, self.mixup)
        return blends[:, 0], labels

    def _one_hot(self, step: Step, indices: list[int] | np.ndarray) -> Tensor:
        return step.tensor(np.eye(len(self.classes))[indices])
