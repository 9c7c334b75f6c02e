"""Objectives that judge themselves on the validation audio: pretext tasks, and the teacher of pseudo-labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

import numpy as np
import torch

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.objectives.base import Objective, Verdict
from ssl_ser.tasks.passes import gather_in_order

if TYPE_CHECKING:
    from ssl_ser.tasks.emotion import EmotionTask


class Review(TypedDict):
    figures: dict[str, dict[str, float]]  # by objective
    concerns: list[str]
    collapsed: bool
    loss: float  # of the pretext tasks together


def review(task: EmotionTask) -> Review:
    each = {name: _review(task, objective) for name, objective in task.objectives.items() if objective.validates}
    pretexts = [name for name in each if task.objectives[name] in task.objectives.pretexts]
    return Review(
        figures={name: figures for name, (figures, _) in each.items()},
        concerns=[f"objective '{name}' finds that {own.concern}" for name, (_, own) in each.items() if own.concern],
        collapsed=any(verdict.collapsed for _, verdict in each.values()),
        loss=sum(task.objectives[name].weight * each[name][0].get("loss", 0.0) for name in pretexts),
    )


def logged(found: Review) -> dict[str, float]:
    figures = {f"val/{name}/{kind}": value for name, own in found["figures"].items() for kind, value in own.items()}
    return figures | (
        {"val/pretext_loss": found["loss"], "val/collapsed": found["collapsed"]}
        if found["loss"] or found["collapsed"]
        else {}
    )


@torch.no_grad()
def _review(task: EmotionTask, objective: Objective) -> tuple[dict[str, float], Verdict]:
    """A batch gets the same masks and augmentation every time, so that figures change only with the weights."""
    clips = task.data.splits.validation
    seconds = sum(clip.used_samples for clip in clips) / SAMPLE_RATE
    clips = clips[:: max(1, round(seconds / objective.held_out_seconds))]
    each = {}
    for batch in task.data.scoring_loader(clips, with_audio=objective.needs_audio or task.augmentation.needs_audio):
        with torch.autocast(task.device.type, enabled=False):
            loss = objective(task.make_step(batch.to(task.device), np.random.default_rng(batch.indices[0])))
        if loss.count:
            each[batch.indices[0]] = (loss.count, {k: v.cpu() for k, v in ({"loss": loss.total} | loss.sums).items()})
    if not (batches := gather_in_order(each)):
        return {}, Verdict("the held-out clips are too few or too short to judge it. Add audio")
    counts, sums = zip(*batches, strict=True)
    return objective.review({name: torch.stack([own[name] for own in sums]).sum(0) / sum(counts) for name in sums[0]})
