"""The stream as training sees it: batches, a count of those consumed, and a position to save."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import torch.distributed

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.batches import Batch
from ssl_ser.data.packing import fill
from ssl_ser.data.store import digest
from ssl_ser.data.streams.loading import Loaded, load
from ssl_ser.data.streams.order import Order, Position
from ssl_ser.data.streams.pieces import SHORTEST, Cutter
from ssl_ser.data.streams.sources import Source, open_source
from ssl_ser.data.streams.survey import Survey
from ssl_ser.data.streams.tally import Announcer, Tally
from ssl_ser.errors import InputError, require

FORMAT_VERSION = 1
_KEPT_BATCHES = 8  # that were handed out but not consumed; further ones are loaded again if they are needed


@dataclass
class _Step:
    """The state after a batch."""

    positions: list[Position]
    tally: Tally
    batch: Batch | None = None


class SpeechStream:
    """Endless batches of unlabelled speech. Call `consume` for each one that is trained on.

    Args:
        specs: The sources, as `locate_corpus` gives them.
        weights: Each source's share of the audio. By default, its share of all the audio there is.
        budget: Samples in a batch. A longer piece stands alone.
        crop: Samples in the longest piece.
        seed: Seed of the order. The held-out audio does not depend on it.
        rank: This process, among those that share the stream.
        world_size: How many share it.
        workers: Processes that decode. The order does not depend on them.
        pinned: Whether batches are in pinned memory.
        exclude: The `Clip.content` of audio that must not be trained on.
        longest_excluded: Samples in the longest of that audio. It spares longer recordings being decoded whole.
        opened: Sources by spec, shared with other streams, so that each is listed once. It is added to.
    """

    _last: _Step  # consumed
    _ahead: deque[_Step]  # handed out, and not yet consumed
    _loader: Iterator[Loaded | InputError] | None

    def __init__(
        self,
        specs: Sequence[str],
        weights: Sequence[float] | None = None,
        *,
        budget: float,
        crop: float,
        seed: int,
        rank: int = 0,
        world_size: int = 1,
        workers: int = 0,
        pinned: bool = False,
        exclude: Collection[str] = frozenset(),
        longest_excluded: int | None = None,
        opened: dict[str, Source] | None = None,
    ) -> None:
        require(specs, "There is nothing to stream. Name a corpus with --data.unlabelled.")
        require(len(set(specs)) == len(specs), "A corpus is given twice. Give it once, with --data.stream_weights.")
        require(
            weights is None or (len(weights) == len(specs) and all(0 < own < math.inf for own in weights)),
            f"--data.stream_weights takes one number above 0 for each of the {len(specs)} streamed corpora.",
        )
        require(SHORTEST <= crop < math.inf, "--data.crop_seconds must be at least 0.5.")
        opened = {} if opened is None else opened
        opened |= {spec: open_source(spec) for spec in specs if spec not in opened}
        self._sources = [opened[spec] for spec in specs]
        self._cutter = Cutter(int(crop), exclude, longest_excluded)
        self._weights, self._budget, self._seed = weights, budget, seed
        self._rank, self._world_size, self._workers, self._pinned = rank, world_size, workers, pinned
        self._announcer = Announcer()
        self._consumed = 0
        self._go_to(_Step([Position()] * len(specs), Tally([0] * len(specs), [{} for _ in specs])))

    @cached_property
    def _order(self) -> Order:
        surveys = [Survey(source, self._cutter) for source in self._sources]
        sizes = [survey.samples for survey in surveys]
        weights = sizes
        if self._weights is not None and len(surveys) > 1:
            weights = [weight / survey.usable_share() for weight, survey in zip(self._weights, surveys, strict=True)]
        budget = min(self._budget, sum(sizes) / self._world_size)  # a small corpus is not repeated to fill a batch
        shares = [weight / sum(weights) for weight in weights]
        return Order(surveys, shares, self._cutter, budget, self._seed, self._rank, self._world_size)

    @property
    def skipped(self) -> dict[str, int]:
        """How many corrupt, filtered and excluded items this rank has passed, up to the last consumed batch."""
        return dict(self._last.tally.skipped)

    def __iter__(self) -> Iterator[Batch]:
        """The batches after the last consumed one. The workers of an earlier iterator carry on."""
        if any(step.batch is None for step in self._ahead):
            self._go_to(self._last)
        number = self._consumed
        while True:
            place = max(0, number - self._consumed)
            number = self._consumed + place + 1
            if place < len(self._ahead):
                batch = self._ahead[place].batch
                assert batch is not None, "only the newest iterator may be used"
                yield batch
            else:
                yield self._load_next()

    def consume(self) -> None:
        assert self._ahead, "more batches were consumed than handed out"
        self._last = self._ahead.popleft()
        self._last.batch = None
        self._consumed += 1

    def close(self) -> None:
        """End the workers. Iterating again starts new ones."""
        self._go_to(self._last)

    def sample(self, count: int, held_out: bool) -> list[Utterance]:
        """Up to `count` utterances on disk, from the audio that is never trained on or from the rest."""
        surveys, weights = self._order.surveys, self._order.weights
        found = [survey.sample(math.ceil(count * own), held_out) for survey, own in zip(surveys, weights, strict=True)]
        # What a source lacks, the others make up for.
        for number, survey in enumerate(surveys):
            if (lacking := count - sum(map(len, found))) > 0 and len(found[number]) >= count * weights[number]:
                found[number] = survey.sample(len(found[number]) + lacking, held_out)
        turns = [(place / weights[n], n, own) for n, part in enumerate(found) for place, own in enumerate(part)]
        return [utterance for _, _, utterance in sorted(turns)[:count]]

    def batches_a_pass(self, limit: int) -> int:
        """About how many batches hold this rank's share of all the audio; at most `limit`."""
        order = self._order
        lengths = [
            length
            for survey, weight in zip(order.surveys, order.weights, strict=True)
            for length in islice(cycle(survey.lengths), math.ceil(2000 * weight))
        ]
        mean_batch = sum(lengths) / sum(1 for _ in fill(lengths, int, order.budget))
        samples = sum(survey.samples for survey in order.surveys) / self._world_size
        return min(limit, max(1, round(samples / mean_batch)))

    def state_dict(self) -> dict[str, Any]:
        """Every rank's position after its last consumed batch. All ranks must call this together."""
        own = {
            "rank": self._rank,
            "positions": list(map(list, self._last.positions)),
            "tally": asdict(self._last.tally),
        }
        ranks: list[Any] = [own]
        if self._world_size > 1 and torch.distributed.is_initialized():
            ranks *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(ranks, own)
        return {"format_version": FORMAT_VERSION, "settings": self._settings(), "ranks": ranks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        require(
            state.get("format_version") == FORMAT_VERSION,
            f"The saved stream has format {state.get('format_version')}, and this release reads format "
            f"{FORMAT_VERSION}. Go on with the release that began the run, or choose a new --run_dir.",
        )
        changed = [name for name, value in self._settings().items() if state["settings"].get(name) != value]
        require(
            not changed,
            f"The stream cannot go on, since these have changed: {', '.join(changed)}. "
            "Put them back as they were, or choose a new --run_dir.",
        )
        own = [saved for saved in state["ranks"] if saved["rank"] == self._rank]
        require(own, f"The saved stream has no position for process {self._rank}. Choose a new --run_dir.")
        self._go_to(_Step([Position(*saved) for saved in own[0]["positions"]], Tally(**own[0]["tally"])))

    def _settings(self) -> dict[str, Any]:
        """What a position depends on, under the names that an error gives them."""
        settings = {
            "the seed": self._seed,
            "the number of processes": self._world_size,
            "the longest piece": self._cutter.crop,
            "the streamed corpora": [source.spec for source in self._sources],
        }
        for survey in self._order.surveys:
            settings[f"the files of {survey.source.spec}"] = digest(
                survey.source.fingerprint(), sorted(survey.hold_out.keys)
            )
        return settings

    def _go_to(self, step: _Step) -> None:
        self._last, self._ahead, self._loader = step, deque(), None

    def _load_next(self) -> Batch:
        before = self._ahead[-1] if self._ahead else self._last
        # The loader is ours again only once it has given a batch, so any failure ends its workers.
        loader, self._loader = self._start(before.positions) if self._loader is None else self._loader, None
        tally = before.tally
        try:
            for loaded in loader:
                if isinstance(loaded, InputError):
                    raise loaded
                for skip in filter(None, (skip for _, skip in loaded.outcomes)):
                    self._announcer.announce(skip)
                tally = tally.after(loaded.outcomes, self._order.surveys, self._world_size)
                if loaded.batch:
                    kept = loaded.batch if len(self._ahead) < _KEPT_BATCHES else None
                    self._ahead.append(_Step(loaded.after, tally, kept))
                    self._loader = loader
                    return loaded.batch
        finally:
            del loader
        raise AssertionError("the plans are endless")

    def _start(self, positions: Sequence[Position]) -> Iterator[Loaded | InputError]:
        for survey in self._order.surveys:
            survey.release()
        return load(self._order, positions, self._workers, self._pinned)
