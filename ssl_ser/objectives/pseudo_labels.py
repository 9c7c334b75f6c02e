"""A teacher labels the plain view, and the model learns that from the augmented one (Sohn et al., 2020)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zlib import crc32

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.clips import Clip
from ssl_ser.data.labelling import Labelled, write_manifest
from ssl_ser.data.packing import on_device
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require, some
from ssl_ser.models.heads import Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.alignment import GROUPS, align, class_thresholds, speakers_alike
from ssl_ser.objectives.base import Embed, Loss, NothingToLearn, Objective, Step, Verdict
from ssl_ser.objectives.mixup import mixup
from ssl_ser.objectives.teacher import Teacher

_MEMORY = 16384  # clips whose latest scores decide the alignment and the thresholds
_FIRST_LABELS, _ALL_LABELS = 0.1, 0.6  # shares of training between which acceptance grows


class PseudoLabels(Objective):
    """Learn from the surest guesses of an averaged teacher, on the clips that have no label.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        align: Make the guesses follow the labelled clips' mix of classes in each `corpus`, also for each `speaker`
            with enough clips, or `none`. `auto` aligns the speakers of corpora whose labels show them to be alike.
        accept: Share of each class's guesses, the surest, that is learned from in the end. It grows from 0.
        min_confidence: Never learn from a guess below this probability.
        sharpness: The guessed probabilities are raised to this power to make the target.
        mixup: Above 0, learn from blends of two clips and their guesses, as in Emotion (Berthelot et al., 2019).
        decay: Of the teacher's running average, for each step.
        optional: Leave it out, rather than stop, when there is no unlabelled audio.
    """

    uses_unlabelled = needs_emotion_head = validates = True
    scores: Tensor  # [slots, classes]: the teacher's latest logits
    groups: Tensor  # [slots, 2]: their corpora and speakers; 0 in an empty slot
    prior: Tensor
    tally: Tensor  # [classes + 1]: accepted and refused clips since the last validation

    def __init__(
        self,
        weight: float = 1.0,
        align: Literal["auto", "speaker", "corpus", "none"] = "auto",
        accept: float = 0.9,
        min_confidence: float = 0.0,
        sharpness: float = 2.0,
        mixup: float = 0.0,
        decay: float = 0.99,
        optional: bool = False,
    ) -> None:
        super().__init__(weight, optional)
        require(0 < accept <= 1 and 0 <= min_confidence <= 1, "accept and min_confidence are shares, up to 1.")
        require(sharpness >= 1 and 0 <= decay < 1, "sharpness must be 1 or more, and decay at least 0 and below 1.")
        require(mixup >= 0, "mixup must be 0 or more.")
        self.align, self.mixup = align, mixup
        self.accept, self.min_confidence, self.sharpness, self.decay = accept, min_confidence, sharpness, decay
        self.labelled: list[Labelled] = []
        self._progress = 0.0

    def inspect(self, splits: Splits) -> list[Head]:
        if not (clips := _candidates(splits)) and not splits.streamed:
            raise NothingToLearn(
                "there is no unlabelled audio. Add some with --data.unlabelled or --data.target, or hide labels with "
                "--data.label_share."
            )
        self.classes, self._slots = splits.classes, _MEMORY if splits.streamed else min(len(clips), _MEMORY)
        self._slot_of = {clip.content: i for i, clip in enumerate(clips)}
        self._counts = [sum(clip.label == name for clip in splits.train) for name in self.classes]
        corpora = {clip.corpus for clip in clips}
        self._by_speaker = corpora if self.align == "speaker" else set()
        if self.align == "auto":
            labelled = [clip for clip in splits.train if clip.label and not clip.model_labelled]
            self._by_speaker = {name for name in corpora if speakers_alike([c for c in labelled if c.corpus == name])}
        self.levels = 0 if self.align == "none" else 1 + bool(self._by_speaker)
        return []

    def build(self, model: EmotionModel) -> None:
        self.teacher = Teacher(model, self.decay)
        self.register_buffer("scores", torch.zeros(self._slots, len(self.classes)))
        self.register_buffer("groups", torch.zeros(self._slots, 2, dtype=torch.long))
        self.register_buffer("prior", torch.tensor(self._counts) / sum(self._counts))
        self.register_buffer("tally", torch.zeros(len(self.classes) + 1))

    def after_step(self, model: EmotionModel, step: int) -> None:
        self.teacher.follow(model, step)

    def forward(self, step: Step) -> Loss:
        if not self.training:
            return self._score_teacher(step)
        self._progress = step.progress
        row_of = {self._slot(clip): i for i, clip in enumerate(step.clips) if clip.label is None}
        if not row_of:
            return Loss(0 * step.emotion_logits.sum(), 0)
        slots, rows = (step.tensor(list(own), torch.long) for own in (row_of.keys(), row_of.values()))
        self.scores[slots] = self._teacher_logits(step)[rows]
        self.groups[slots] = on_device(self._groups([step.clips[i] for i in row_of.values()]), step.device)
        grown = float(np.interp(step.progress, [_FIRST_LABELS, _ALL_LABELS], [0, 1]))
        guesses, accepted = (own[slots] for own in self._judge(self.scores, self.groups, self.accept * grown))
        outcomes = F.one_hot(guesses.argmax(1).where(accepted, len(self.classes)), len(self.tally)).sum(0)
        self.tally += outcomes
        targets = F.normalize(guesses**self.sharpness, 1) * accepted[:, None]
        logits, targets = mixup(step, list(row_of.values()), targets, self.mixup)
        return Loss(F.cross_entropy(logits, targets, reduction="sum"), len(row_of), {"accepted": accepted.sum()})

    def review(self, means: dict[str, Tensor]) -> tuple[dict[str, float], Verdict]:
        """Each class's share of the clips offered since the last review, and the teacher's UAR on validation."""
        present, shares = means["references"] > 0, (self.tally[:-1] / self.tally.sum().clamp(min=1)).tolist()
        figures = {"teacher_uar": (means["hits"][present] / means["references"][present]).mean().item()}
        figures |= {f"accepted/{name}": share for name, share in zip(self.classes, shares, strict=True)}
        dry = [name for name, share in zip(self.classes, shares, strict=True) if not share]
        self.tally.zero_()
        if dry and self._progress > _ALL_LABELS:
            remedy = "Lower its min_confidence" if self.min_confidence else "Add audio, or train for longer"
            return figures, Verdict(f"no clip was accepted as {some(dry)}. {remedy}")
        return figures, Verdict()

    def finish(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        if clips := [clip for clip in _candidates(splits) if clip.corpus not in splits.streamed]:
            with self.teacher.within(model):
                logits = model.head_of["label"](embed(clips).to(self.scores.device))
            guesses, accepted = self._judge(logits, on_device(self._groups(clips), logits.device), self.accept)
            rows = zip(clips, *(own.tolist() for own in (*guesses.max(1), accepted)), strict=True)
            self.labelled = [
                Labelled(replace(clip, label=self.classes[guess]), confidence)
                for clip, confidence, guess, taken in rows
                if taken
            ]

    def save(self, folder: Path, name: str) -> None:
        if self.labelled:
            write_manifest(folder / f"{name}.csv", self.labelled)

    def _judge(self, logits: Tensor, groups: Tensor, share: float) -> tuple[Tensor, Tensor]:
        """Probabilities for each row, and whether it is accepted."""
        for level in range(self.levels):
            logits = align(logits, groups[:, level], self.prior)
        guesses = logits.softmax(1)
        thresholds = class_thresholds(guesses, groups[:, 0] > 0, share).clamp(min=self.min_confidence)
        confidence, classes = guesses.max(1)
        return guesses, confidence >= thresholds[classes]

    def _teacher_logits(self, step: Step) -> Tensor:
        with self.teacher.within(step.model):
            return step.model.head_of["label"](step.model.layer_pooling(step.views.plain()))

    def _score_teacher(self, step: Step) -> Loss:
        references = step.tensor([[clip.label == name for name in self.classes] for clip in step.clips])
        hits = references * F.one_hot(self._teacher_logits(step).argmax(1), len(self.classes))
        return Loss(hits.new_zeros(()), len(hits), {"hits": hits.sum(0), "references": references.sum(0)})

    def _groups(self, clips: Sequence[Clip]) -> np.ndarray:
        """[clips, 2]. Numbers come from the names, since a stream's speakers are not known beforehand."""
        names = [(c.corpus, f"{c.corpus}/{c.speaker}" if c.corpus in self._by_speaker else c.corpus) for c in clips]
        return np.array([[1 + crc32(name.encode()) % (GROUPS - 1) for name in own] for own in names])

    def _slot(self, clip: Clip) -> int:
        return self._slot_of.get(clip.content, crc32(clip.content.encode())) % self._slots


def _candidates(splits: Splits) -> list[Clip]:
    return [clip for clip in splits.train + splits.unlabelled if clip.label is None]
