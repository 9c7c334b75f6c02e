"""Turning a biased teacher's scores into labels that use every class. Nothing here makes the host wait for a GPU."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.clips import Clip

GROUPS = 4096  # groups are numbered below this; 0 holds the rows to ignore
_ROUNDS = 10
_LABELS_A_SPEAKER, _UNLIKELY = 4, 0.01
_CLIPS_A_CLASS = 3  # with fewer, a group's mix of classes says too little


def speakers_alike(labelled: Sequence[Clip]) -> bool:
    """Whether there are labels enough to show speakers with mixes of their own, and a chi-squared test finds none."""
    from scipy.stats import chi2_contingency, contingency

    pairs = [(clip.speaker, clip.label) for clip in labelled if clip.speaker]
    if not 1 < len({speaker for speaker, _ in pairs}) <= len(pairs) / _LABELS_A_SPEAKER:
        return False
    return bool(chi2_contingency(contingency.crosstab(*zip(*pairs, strict=True)).count).pvalue > _UNLIKELY)


def align(logits: Tensor, groups: Tensor, prior: Tensor) -> Tensor:
    """Shift each group's logits until its mean prediction is `prior` (Berthelot et al., 2020)."""
    sizes = logits.new_zeros(GROUPS).index_add_(0, groups, torch.ones_like(logits[:, 0]))[groups, None]
    large = sizes >= _CLIPS_A_CLASS * len(prior)
    for _ in range(_ROUNDS):
        means = logits.new_zeros(GROUPS, len(prior)).index_add_(0, groups, logits.softmax(1))[groups] / sizes
        logits = logits + large * (prior.clamp(min=1e-9) / means.clamp(min=1e-9)).log()
    return logits


def class_thresholds(probabilities: Tensor, counted: Tensor, share: float) -> Tensor:
    """[classes]: the confidence that `share` of each class's `counted` rows reach; above 1 for a class without any."""
    confidence, guesses = probabilities.max(1)
    member = F.one_hot(guesses, probabilities.shape[1]).bool() & counted[:, None]
    surest_first = torch.where(member, confidence[:, None], -1).sort(0, descending=True).values
    taken = (member.sum(0) * share).ceil().long()
    return surest_first.gather(0, (taken - 1).clamp(min=0)[None])[0].where(taken > 0, 2)
