"""Fitting a `FittedFeatures` pooling, on the training clips' standardised vectors."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ssl_ser.data.clips import Clip
from ssl_ser.errors import require
from ssl_ser.evaluation.scores import grouped
from ssl_ser.models.layer_pooling import FittedFeatures, equaliser_of
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import MIN_CLIPS

if TYPE_CHECKING:
    from ssl_ser.tasks.scoring import ScoringTask


def check_features(model: EmotionModel) -> None:
    pooling = model.layer_pooling
    require(
        not (isinstance(pooling, FittedFeatures) and pooling.needs_fit and model.tunes_vectors),
        "FittedFeatures is fitted once, which training would undo. Use a frozen encoder and time pooling that learns "
        "nothing, or another --model.layer_pooling.",
    )


def fit_features(task: ScoringTask) -> None:
    pooling, clips = task.model.layer_pooling, task.data.splits.train
    if not (isinstance(pooling, FittedFeatures) and pooling.needs_fit):
        return
    require(clips, "FittedFeatures is fitted on --data.train. Give a corpus, or use another --model.layer_pooling.")
    if pooling.equaliser:
        sizes = Counter(clip.person for clip in clips if clip.person)
        require(
            max(sizes.values(), default=0) >= MIN_CLIPS,
            f"Equalising takes {MIN_CLIPS} training clips of a speaker, and none has so many. Add speakers to the "
            "manifest, or leave --model.layer_pooling.equalise out.",
        )
    if not task.model.per_speaker:  # again, now that there are statistics
        measure_histograms(task, clips)
    vectors = task.standardised(clips)
    if pooling.equaliser:
        pooling.equaliser.fit(vectors)
        vectors = pooling.equaliser.measured(vectors.to(task.device), [clip.content for clip in clips]).cpu()
    pooling.fit(vectors, [clip.label for clip in clips])


def measure_histograms(task: ScoringTask, clips: list[Clip]) -> None:
    """Only training clips are equalised, unless the protocol lets each speaker be standardised by their own audio."""
    if not (equaliser := equaliser_of(task.model.layer_pooling)):
        return
    trained_on = set(map(id, task.data.splits.train))
    if clips := [clip for clip in clips if clip.person and (task.model.per_speaker or id(clip) in trained_on)]:
        vectors = task.standardised(clips)
        for rows in grouped(range(len(clips)), lambda row: str(clips[row].person)).values():
            if len(rows) >= MIN_CLIPS:
                equaliser.measure(vectors[rows], [clips[row].content for row in rows])
