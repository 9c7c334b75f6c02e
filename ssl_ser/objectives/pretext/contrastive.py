"""wav2vec 2.0's masked contrastive task (Baevski, Zhou, Mohamed and Auli, 2020)."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.packing import fill, on_device, places_in_clips
from ssl_ser.data.splits import Splits
from ssl_ser.encoders.layers import FeatureProjection
from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Embed, Loss, Step, Verdict
from ssl_ser.objectives.pretext.base import MaskedPretext, direction, perplexity, training_audio
from ssl_ser.objectives.views import Masking

_BLOCK = 2048  # hidden frames whose similarities are computed in one product
_MIN_PERPLEXITY, _MIN_SHARE_OF_PEAK = 1.5, 0.1  # for each group; and of the highest on validation so far
_CENTRING_FRAMES = 3000
_GUMBEL_TEMPERATURES = (2.0, 0.5)  # at the first step and at the last


class Quantiser(nn.Module):
    """Chooses one entry of each group's codebook. Its tensors have transformers' names."""

    def __init__(self, channels: int, groups: int, entries: int, size: int) -> None:
        super().__init__()
        self.groups, self.entries = groups, entries
        self.codevectors = nn.Parameter(torch.randn(1, groups * entries, size // groups))
        self.weight_proj = nn.Linear(channels, groups * entries)
        nn.init.normal_(self.weight_proj.weight)
        nn.init.zeros_(self.weight_proj.bias)

    @torch.no_grad()
    def centre(self, features: Tensor) -> None:
        """What all frames share would otherwise decide a new quantiser's choice, and few codes would be used."""
        self.weight_proj.weight /= features.std(0, correction=0).square().mean().sqrt().clamp(min=1e-3)
        self.weight_proj.bias.copy_(-self.weight_proj.weight @ features.mean(0))

    def forward(self, features: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor]:
        """The vectors [frames, size], their codes [frames, groups], and entries' use [frames, groups, entries]."""
        logits = self.weight_proj(features).unflatten(1, (self.groups, self.entries))
        if self.training:
            choice, use = F.gumbel_softmax(logits, temperature, hard=True), logits.softmax(2)
        else:
            choice = use = F.one_hot(logits.argmax(2), self.entries).float()
        codebooks = self.codevectors.view(self.groups, self.entries, -1)
        return torch.einsum("fge,ges->fgs", choice, codebooks).flatten(1), choice.argmax(2), use


class MaskedContrastive(MaskedPretext):
    """For each hidden frame, tell its quantised features from those of the clip's other hidden frames.

    A checkpoint that has a quantiser goes on with it, at its own sizes.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        mask_share: Share of the frames that the spans would hide if they did not overlap.
        mask_span: Frames in a span; there are 50 a second.
        negatives: Distractors for each hidden frame.
        temperature: Divides the cosine similarities.
        diversity: Weight of the reward for using all codes.
        groups: Codebooks of a new quantiser.
        entries: Entries in each.
        size: Width of its vectors, and of the space in which they are compared.
    """

    def __init__(
        self,
        weight: float = 1.0,
        mask_share: float = 0.65,
        mask_span: int = 10,
        negatives: int = 100,
        temperature: float = 0.1,
        diversity: float = 0.1,
        groups: int = 2,
        entries: int = 320,
        size: int = 256,
    ) -> None:
        super().__init__(weight, Masking(mask_share, mask_span))
        require(min(negatives, temperature, size) > 0, "negatives, temperature and size must be above 0.")
        require(diversity >= 0, "diversity must be 0 or more.")
        require(groups > 0 and entries > 2 and size % groups == 0, "groups must divide size, and entries be above 2.")
        self.negatives, self.temperature, self.diversity = negatives, temperature, diversity
        self.groups, self.entries, self.size = groups, entries, size

    def build(self, model: EmotionModel) -> None:
        super().build(model)
        encoder = model.transformer("MaskedContrastive")
        known = encoder.pretraining_tensors
        require(not encoder.shape.is_whisper, "MaskedContrastive takes wav2vec2, HuBERT or WavLM. Use MaskedUnits.")
        size = compared = self.size
        if inherits := {"quantizer.codevectors", "project_q.weight", "project_hid.weight"} <= known.keys():
            (compared, size), (_, codes, part) = known["project_q.weight"].shape, known["quantizer.codevectors"].shape
            self.groups, self.entries = size // part, codes * part // size
        self.quantizer = Quantiser(encoder.shape.conv_dim[-1], self.groups, self.entries, size)
        self.project_q, self.project_hid = nn.Linear(size, compared), nn.Linear(encoder.width, compared)
        if inherits:
            self.load_state_dict({name: known[name] for name in self.state_dict()})
        self._inherits = inherits
        self.register_buffer("peak_perplexity", torch.zeros(()))

    @torch.no_grad()
    def prepare(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        if not self._inherits:
            batches = training_audio(model, splits, _CENTRING_FRAMES)
            self.quantizer.centre(_normed(model, torch.cat([model.encoder.stem(audio)[0] for audio in batches])))

    def forward(self, step: Step) -> Loss:
        masked = step.views.masked(self.masking)
        first, last = _GUMBEL_TEMPERATURES
        softness = first * (last / first) ** step.progress
        vectors, codes, use = self.quantizer(_normed(step.model, masked.features), softness)
        guesses, targets = F.normalize(self.project_hid(masked.top)), F.normalize(self.project_q(vectors))
        if not (count := len(codes)):
            return Loss(guesses.sum() + targets.sum(), 0)

        others = draw_negatives(masked.counts, self.negatives, step.random)
        candidates = on_device(np.column_stack([np.arange(count), others]), step.device)
        words = (codes * self.entries ** torch.arange(self.groups, device=step.device)).sum(1)[candidates]
        twins = F.pad(words[:, 1:] == words[:, :1], (1, 0))  # a distractor with the target's code is none
        logits = _similarities(guesses, targets, candidates, masked.counts) / self.temperature
        logits = logits.masked_fill(twins, -torch.inf)
        contrastive = -logits.log_softmax(1)[:, 0].sum()
        unused = count * (1 - perplexity(use.mean(0)).mean() / self.entries)
        sums = {
            "cross_entropy": contrastive,
            "accuracy": (logits[:, 0] > logits[:, 1:].amax(1)).sum(),
            "chance": (1 / (1 + (words.sort(1).values.diff(dim=1) != 0).sum(1))).sum(),
            "direction": direction(masked.top),
            "codes": use.sum(0),
        }
        return Loss(contrastive + self.diversity * unused, count, sums)

    def figures(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        use = means["codes"]
        usage = {"code_perplexity": perplexity(use).sum(), "codes_used": (use > 0.01 / self.entries).float().mean()}
        return super().figures(means) | usage

    def verdict(self, figures: dict[str, float]) -> Verdict:
        peak = self.get_buffer("peak_perplexity").clamp_(min=(found := figures["code_perplexity"])).item()
        if found < max(_MIN_PERPLEXITY * self.groups, _MIN_SHARE_OF_PEAK * peak):
            return Verdict(
                f"its quantiser has collapsed (perplexity {found:.1f} of {self.groups * self.entries})", True
            )
        return super().verdict(figures)

    def for_transformers(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        settings = {
            "num_codevector_groups": self.groups,
            "num_codevectors_per_group": self.entries,
            "codevector_dim": self.project_q.in_features,
            "proj_codevector_dim": self.project_q.out_features,
            "num_negatives": self.negatives,
            "contrastive_logits_temperature": self.temperature,
            "diversity_loss_weight": self.diversity,
        }
        return settings, dict(self.named_parameters())


def draw_negatives(counts: list[int], negatives: int, random: np.random.Generator) -> np.ndarray:
    """[hidden frames, negatives]: other hidden frames of the same clip. A clip's only one gets itself."""
    sizes, places = np.repeat(counts, counts)[:, None], places_in_clips(counts)[:, None]
    steps = random.integers(1, np.maximum(sizes, 2), (len(places), negatives))
    return np.arange(len(places))[:, None] - places + (places + steps) % sizes


def _normed(model: EmotionModel, features: Tensor) -> Tensor:
    projection = model.transformer("MaskedContrastive").feature_projection
    assert isinstance(projection, FeatureProjection)
    return projection.layer_norm(features)


def _similarities(guesses: Tensor, targets: Tensor, candidates: Tensor, counts: list[int]) -> Tensor:
    """A product over a few whole clips takes far less memory than a copy of each candidate's vector."""
    sizes = [sum(block) for block in fill(counts, int, _BLOCK)]
    blocks = zip(guesses.split(sizes), targets.split(sizes), candidates.split(sizes), strict=True)
    return torch.cat([(own @ theirs.T).gather(1, chosen - chosen[:1, :1]) for own, theirs, chosen in blocks])
