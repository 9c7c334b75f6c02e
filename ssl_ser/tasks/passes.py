"""Passes over the training audio without gradients, shared out among the ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ssl_ser.data.batches import Batch
from ssl_ser.data.clips import Clip
from ssl_ser.errors import require, some
from ssl_ser.evaluation.scores import grouped
from ssl_ser.models.standardiser import MIN_CLIPS, POOLED, Moments, Standardiser
from ssl_ser.progress import progress_bar
from ssl_ser.tasks.fitted_features import fit_features

if TYPE_CHECKING:
    from ssl_ser.tasks.scoring import ScoringTask

Value = TypeVar("Value")
_FEW_CLIPS = 48


def fit_statistics(task: ScoringTask) -> None:
    splits = task.data.splits
    clips = splits.train + (splits.unlabelled if task.own_statistics else [])
    if not splits.train:  # no head depends on these statistics, so a few clips of each corpus will do
        by_corpus = grouped(splits.unlabelled, lambda clip: clip.corpus)
        clips = [clip for own in by_corpus.values() for clip in own[:_FEW_CLIPS]]

    def members(batch: Batch) -> np.ndarray:
        return corpus_members(task, batch.clips, [index >= len(splits.train) for index in batch.indices])

    task.model.standardiser.fit(_moments(task, clips, members))
    fit_features(task)


def speaker_statistics(task: ScoringTask, clips: list[Clip]) -> Standardiser:
    sizes = Counter(clip.person for clip in clips)
    lacking = [name or "clips without a speaker" for name, size in sizes.items() if not name or size < MIN_CLIPS]
    require(
        not lacking,
        f"Standardising for each speaker takes {MIN_CLIPS} clips of each, which these lack: {some(lacking)}. "
        "Leave them out, or train without --model.standardise_per_speaker.",
    )
    people = np.array(sorted(map(str, sizes)))
    standardiser = Standardiser(people.tolist(), "", *task.model.standardiser.mean.shape[1:])
    standardiser.fit(_moments(task, clips, lambda batch: people[:, None] == [clip.person for clip in batch.clips]))
    return standardiser


def embed(task: ScoringTask, clips: Sequence[Clip], by: Callable[[Tensor, list[Clip]], Tensor] | None = None) -> Tensor:
    """-> [clips, embedding size], or what `by` makes of the pooled vectors; on the CPU of every rank."""
    rows: dict[int, np.ndarray] = {}
    for batch, vectors in _encode(task, clips):
        embedding = (by or task.embed)(vectors, batch.clips)
        rows.update(zip(batch.indices, embedding.numpy(force=True), strict=True))
    return torch.from_numpy(np.stack(gather_in_order(rows)))


def corpus_members(task: ScoringTask, clips: list[Clip], unlabelled: list[bool]) -> np.ndarray:
    """[domains, clips]: which clips count for which of the model's statistics."""
    domains, sources = np.array(task.model.standardiser.domains)[:, None], task.data.splits.sources
    pooled = [not hidden or clip.corpus in sources for clip, hidden in zip(clips, unlabelled, strict=True)]
    return np.where(domains == POOLED, pooled, domains == [clip.corpus for clip in clips])


def gather_in_order(own: dict[int, Value]) -> list[Value]:
    """All ranks' values by index, each index once."""
    parts = [own] * (dist.get_world_size() if dist.is_initialized() else 1)
    if len(parts) > 1:
        dist.all_gather_object(parts, own)
    merged = {index: value for part in parts for index, value in part.items()}
    return [merged[index] for index in sorted(merged)]


def summed_over_ranks(moments: Moments) -> Moments:
    if dist.is_initialized():
        for tensor in (moments.count, moments.total, moments.squares):
            dist.all_reduce(tensor)
    return moments


def _moments(task: ScoringTask, clips: Sequence[Clip], members: Callable[[Batch], np.ndarray]) -> Moments:
    # A rank that was dealt no batch repeats the first one, which must not count twice.
    each = (
        Moments.of(vectors, members(batch) & (task.global_rank == 0 or batch.indices[0] > 0))
        for batch, vectors in _encode(task, clips)
    )
    return summed_over_ranks(reduce(add, each))


def _encode(task: ScoringTask, clips: Sequence[Clip]) -> Iterator[tuple[Batch, Tensor]]:
    loader = task.data.scoring_loader(clips)
    with progress_bar("Encoding", len(clips) // task.trainer.world_size, "clip", disable=task.global_rank > 0) as bar:
        for batch in loader:
            with torch.no_grad(), task.trainer.precision_plugin.forward_context():
                vectors = task.pool(batch.to(task.device))
            require(
                vectors.isfinite().all(),
                f"The encoder's output is not finite for one of {some(batch.clips, 5)}. "
                "Half precision may have overflowed: try --trainer.precision 32.",
            )
            yield batch, vectors
            bar.update(len(vectors))
