"""Passes over the training audio without gradients, shared out among the ranks."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ssl_ser.data.batches import Batch
from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import on_device
from ssl_ser.errors import require, some
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import POOLED, Moments
from ssl_ser.progress import progress_bar
from ssl_ser.tasks.scoring import ScoringTask, gather_in_order


def fit_statistics(task: ScoringTask, labelled: list[Clip], unlabelled: list[Clip]) -> None:
    def moments(batch: Batch, vectors: Tensor) -> Moments:
        # A rank that was dealt no batch repeats the first one, which must not count twice.
        kept = 0 if task.global_rank > 0 and batch.indices[0] == 0 else len(vectors)
        flags = [index >= len(labelled) for index in batch.indices[:kept]]
        return batch_moments(task.model, vectors[:kept], batch.clips[:kept], flags)

    each = (moments(batch, vectors) for batch, vectors in _encode(task, labelled + unlabelled))
    task.model.standardiser.fit(summed_over_ranks(reduce(add, each)))


def embed(task: ScoringTask, clips: Sequence[Clip]) -> Tensor:
    """-> [clips, embedding size], on the CPU of every rank."""
    rows: dict[int, np.ndarray] = {}
    for batch, vectors in _encode(task, clips):
        embedding = task.model.embed(vectors, task.domains(batch.clips))
        rows.update(zip(batch.indices, embedding.numpy(force=True), strict=True))
    return torch.from_numpy(np.stack(gather_in_order(rows)))


def batch_moments(model: EmotionModel, vectors: Tensor, clips: list[Clip], unlabelled: list[bool]) -> Moments:
    member = [
        [not flag if domain == POOLED else clip.corpus == domain for clip, flag in zip(clips, unlabelled, strict=True)]
        for domain in model.standardiser.domains
    ]
    return Moments.of(vectors, on_device(np.array(member, bool), vectors.device))


def summed_over_ranks(moments: Moments) -> Moments:
    if dist.is_initialized():
        for tensor in (moments.count, moments.total, moments.squares):
            dist.all_reduce(tensor)
    return moments


def _encode(task: ScoringTask, clips: Sequence[Clip]) -> Iterator[tuple[Batch, Tensor]]:
    loader = task.data.scoring_loader(clips)
    with progress_bar("Encoding", len(loader), "batch", disable=task.global_rank > 0) as bar:
        for batch in loader:
            with torch.no_grad(), task.trainer.precision_plugin.forward_context():
                vectors = task.model.pool_batch(batch.to(task.device), task.data.cache)
            require(
                vectors.isfinite().all(),
                f"The encoder's output is not finite for one of {some(batch.clips, 5)}. "
                "Half precision may have overflowed: try --trainer.precision 32.",
            )
            yield batch, vectors
            bar.update()
