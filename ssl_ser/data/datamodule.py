"""The `--data` options, and the loaders that Lightning asks for."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from lightning.pytorch import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from ssl_ser.corpora.catalog import read_corpora, with_folder_labels
from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE
from ssl_ser.data.batches import Batch, BatchReader, batch_loader
from ssl_ser.data.classes import choose_classes, keep_classes, warn_of_missing_classes
from ssl_ser.data.clips import MAX_SECONDS, Clip, survey
from ssl_ser.data.feature_cache import FeatureCache
from ssl_ser.data.folds import Columns, SplitRule
from ssl_ser.data.label_map import LabelMap
from ssl_ser.data.names import ROLES, Names, as_list
from ssl_ser.data.people import collections, identify
from ssl_ser.data.sampling import TrainingBatches, scoring_batches
from ssl_ser.data.scales import on_one_scale
from ssl_ser.data.splits import Splits, hide_labels, split_clips, unlabelled_splits
from ssl_ser.data.store import TensorStore
from ssl_ser.data.streaming import MAX_EPOCH_STEPS, JoinedBatches, Streams
from ssl_ser.errors import require, some
from ssl_ser.storage import cache_folder

log = logging.getLogger(__name__)


class EmotionData(LightningDataModule):
    """The corpora of a run, how they are split, and how they are batched.

    Args:
        train: Labelled corpora. A corpus is a known name (emodb), a name and folder (emodb:/data/emo), a manifest,
            a folder for each class, a path pattern ('clips/{speaker}/{label}/*'), or a YAML description.
        target: Corpus to adapt to. Some speakers' audio is used without labels; the other speakers are the test set.
        test: Corpora that training never sees.
        unlabelled: Further audio without labels: folders, manifests, librispeech, tedlium, hf:owner/name or shards.
        labels: Classes to keep. By default, those that all labelled corpora share; `all` for every training class.
        label_map: Labels to rename, such as excited=happy,calm=neutral. mine/S=sad renames in one corpus only;
            the new names `excluded` and `unlabelled` drop the clips or their labels.
        folds: The parts of which one is the test set: a count, a column such as session, or lists of speakers such
            as [[03,08],[09,10]]. By default 5; 2 with a target; and in crossval, the corpus's standard folds.
        fold: Which part is the test set, from 0.
        test_speakers: Test on these speakers instead of a fold.
        validation_speakers: Validate on these speakers instead of a share.
        validation_share: Share of the training speakers that is held out for validation.
        target_shots: Reveal this many of the target's labels for each class.
        label_share: Keep this share of each class's training labels, and use the other clips as unlabelled audio.
        split_seed: Seed of the split. It is apart from the training seed, so that seeds share a test set.
        shared_speakers: Whether equal speaker ids in different corpora are one person. By default, paths decide.
        allow_speaker_overlap: Split by clip, with speakers on both sides. Every report then says so.
        allow_heard_audio: Test on audio that the encoder was pretrained on without labels. Every report then says so.
        batch_seconds: Seconds of audio in a batch, for each process.
        unlabelled_share: Share of each batch that goes to unlabelled audio, if an objective uses it.
        min_epoch_steps: An epoch is one pass over the labelled clips, but at least this many batches.
        stream: Stream all of --data.unlabelled, or none. By default librispeech, tedlium, hf: and shards are streamed.
            A run without labels always streams.
        stream_weights: Each streamed corpus's share of the streamed audio, such as 3,1. By default, by size.
        crop_seconds: Streamed recordings are cut into pieces of at most this length.
        num_workers: Processes that load batches. By default none on a CPU, and up to 8 for each GPU.
        cache_gb: Bound on the feature cache on disk; 0 turns it off.
    """

    def __init__(
        self,
        train: Names = None,
        target: Names = None,
        test: Names = None,
        unlabelled: Names = None,
        labels: Names = None,
        label_map: dict[Any, Any] | Names = None,
        folds: int | list[list[str]] | str | None = None,
        fold: int = 0,
        test_speakers: Names = None,
        validation_speakers: Names = None,
        validation_share: float = 0.15,
        target_shots: int = 0,
        split_seed: int = 0,
        shared_speakers: bool | None = None,
        allow_speaker_overlap: bool = False,
        batch_seconds: float = 120,
        unlabelled_share: float = 0.5,
        num_workers: int | None = None,
        cache_gb: float = 20,
        label_share: float = 1.0,
        min_epoch_steps: int = 1,
        stream: bool | None = None,
        stream_weights: list[float] | None = None,
        crop_seconds: float = 15,
        allow_heard_audio: bool = False,
    ) -> None:
        super().__init__()
        require(batch_seconds > 0, "--data.batch_seconds must be above 0.")
        require(0 < validation_share < 1, "--data.validation_share must lie between 0 and 1.")
        require(0 < label_share <= 1, "--data.label_share must be above 0 and at most 1.")
        require(min_epoch_steps > 0, "--data.min_epoch_steps must be 1 or more.")
        require(0 < unlabelled_share < 1, "--data.unlabelled_share must lie between 0 and 1.")
        require(
            min(target_shots, cache_gb, num_workers or 0) >= 0,
            "--data.target_shots, --data.cache_gb and --data.num_workers cannot be negative.",
        )
        self.specs = dict(zip(ROLES, map(as_list, (train, target, test, unlabelled)), strict=True))
        self.labels = as_list(labels)
        self.renaming = LabelMap.parse(label_map if isinstance(label_map, dict) else as_list(label_map))
        self.rule = SplitRule(
            folds,
            fold,
            as_list(test_speakers),
            as_list(validation_speakers),
            validation_share,
            target_shots,
            split_seed,
            allow_speaker_overlap,
            shared_speakers,
        )
        self.budget, self.unlabelled_share, self.num_workers = (
            batch_seconds * SAMPLE_RATE,
            unlabelled_share,
            num_workers,
        )
        self.label_share, self.min_epoch_steps = label_share, min_epoch_steps
        self.streams, self.allow_heard_audio = Streams(stream, stream_weights, crop_seconds), allow_heard_audio
        self.store = TensorStore(cache_folder() / "features", cache_gb * 1e9)
        self.cache: FeatureCache | None = None
        self.trim = self._with_audio = False
        self.label_map: dict[str, str] = {}
        self.splits = Splits([])

    def plan(self, columns: Columns, labels_optional: bool = False) -> None:
        """Read the corpora's listings and try the split. This takes no decoding, so mistakes show at once."""
        require(self.specs["target"] or not self.rule.target_shots, "--data.target_shots needs a --data.target.")
        self.streams = replace(self.streams, specs=self.streams.among(self.specs["unlabelled"]))
        if labels_optional and not self._has_labels(columns):
            self._plan_without_labels(columns)
            return
        require(self.specs["train"], "No training corpus is given. Name one with --data.train.")
        corpora = self.list_corpora()
        sample, listed = self.streams.samples(with_held_out=False)[0], len(corpora["unlabelled"])
        corpora["unlabelled"] += sample + self.streams.listing()  # the listing only shows speakers who are tested on
        everyone = [clip for role in ROLES for clip in corpora[role]]
        collection_of = collections(everyone, self.rule.shared_speakers)
        identified = iter(identify(on_one_scale(everyone, columns.scored), collection_of))
        self._corpora = {role: list(islice(identified, len(corpora[role]))) for role in ROLES}
        self._columns = columns
        scored = self.labels or "label" in columns.scored
        classes = choose_classes(self._corpora, collection_of, self.labels) if scored else []
        self._streamed = sorted({clip.corpus for clip in sample})
        self.splits = self._split(classes)
        del self._corpora["unlabelled"][listed + len(sample) :]

    def _has_labels(self, columns: Columns) -> bool:
        """A plain folder's subfolders are as likely to be speakers as classes, unless it has both."""
        specs = self.specs["train"]
        for spec, listing in zip(specs, read_corpora(list(map(with_folder_labels, specs))), strict=True):
            certain = (clip for clip in listing if clip.speaker or not os.path.isdir(spec))
            if any(clip.votes or columns.annotated(Clip.unread(clip)) for clip in certain):
                return True
        return False

    def _plan_without_labels(self, columns: Columns) -> None:
        require(
            not (self.specs["target"] or self.specs["test"]),
            "--data.target and --data.test need a labelled --data.train. To pretrain on audio alone, give it all as "
            "--data.unlabelled.",
        )
        self.streams.specs, self._columns = self.specs["train"] + self.specs["unlabelled"], columns
        sample, held_out = self.streams.samples(with_held_out=True)
        require(sample and held_out, f"{some(self.streams.specs)} has too little audio to hold some out. Add more.")
        clips = identify(sample + held_out, collections(sample + held_out, self.rule.shared_speakers))
        self._corpora = {"unlabelled": clips[: len(sample)], "validation": clips[len(sample) :]}
        self._streamed = sorted({clip.corpus for clip in sample})
        self.splits = self._split([])

    def _split(self, classes: list[str]) -> Splits:
        if "train" in self._corpora:
            splits = hide_labels(
                split_clips(self._corpora, classes, self.rule, self._columns),
                self.label_share,
                self.rule,
                self._columns,
            )
        else:
            splits = unlabelled_splits(self._corpora["unlabelled"], self._corpora["validation"], self._columns)
        splits.streamed = self._streamed
        return splits

    def read_audio(self) -> None:
        """Decode the planned clips, and settle the split now that identical audio can be told."""
        classes, self._skipped = self.splits.classes, []
        for role, clips in self._corpora.items():
            wanted = keep_classes(clips, classes) if classes and role in ("train", "test") else clips
            self._corpora[role], too_short = self.usable(wanted)
            self._skipped += too_short
        self.choose_fold(self.rule.fold)

    def choose_fold(self, fold: int) -> None:
        self.rule = replace(self.rule, fold=fold)
        self.splits = self._split(self.splits.classes)
        self.splits.skipped, self.splits.label_map = self._skipped, self.label_map
        warn_of_missing_classes(self.splits.parts(), self.splits.classes, fold)

    def list_corpora(self, classes: Sequence[str] = ()) -> dict[str, list[Clip]]:
        """Each role's clips, unread, in an order that does not depend on the order of a manifest's rows."""
        listed = self.specs | {"unlabelled": [s for s in self.specs["unlabelled"] if s not in self.streams.specs]}
        specs = [with_folder_labels(s) if role in ("train", "test") else s for role in ROLES for s in listed[role]]
        unread = [sorted(map(Clip.unread, listing), key=Clip.place) for listing in read_corpora(specs)]
        respelled, self.label_map = self.renaming.apply(unread, classes, self.labels)
        corpora = iter(respelled)
        return {role: [clip for own in islice(corpora, len(listed[role])) for clip in own] for role in ROLES}

    def usable(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """Survey the clips, and set aside those too short to encode."""
        clips = survey(clips, self.store)
        if too_short := [clip for clip in clips if clip.samples < MIN_SAMPLES]:
            log.warning(f"Skipping {len(too_short)} clips shorter than 25 ms: {some(too_short, 3)}")
        if too_long := [clip for clip in clips if clip.samples > clip.used_samples]:
            log.warning(f"Using the middle {MAX_SECONDS} s of {len(too_long)} longer clips: {some(too_long, 3)}")
        return [clip for clip in clips if clip.samples >= MIN_SAMPLES], too_short

    def start_training(self, seed: int, with_unlabelled: bool, with_audio: bool = False) -> None:
        trainer, splits = self._attached_trainer(), self.splits
        ranks = {"rank": trainer.global_rank, "world_size": trainer.world_size}
        self._with_audio = with_audio
        self._unlabelled = [
            clip for clip in splits.unlabelled if with_unlabelled and clip.corpus not in splits.streamed
        ]
        streamed_share, steps, stream = 0.0, self.min_epoch_steps, None
        if with_unlabelled and splits.streamed:
            streamed_share = self.unlabelled_share / (2 if self._unlabelled else 1) if splits.train else 1
            held_out = splits.validation + splits.test if splits.train else []
            stream = self.streams.open(
                budget=self.budget * streamed_share,
                seed=seed,
                exclude={clip.content for clip in held_out},
                longest_excluded=max((clip.samples for clip in held_out), default=None),
                **ranks,
                **self._loading(),
            )
            steps = steps if splits.train else max(steps, stream.batches_a_pass(MAX_EPOCH_STEPS))
        self.streams = replace(self.streams, running=stream)
        budget = self.budget * (1 - streamed_share)
        share = (self.unlabelled_share - streamed_share) / (1 - streamed_share) if self._unlabelled else 0
        self.batches = TrainingBatches(splits.train, self._unlabelled, budget, share, seed, **ranks, at_least=steps)

    def consume(self) -> None:
        """Count a batch as trained on. Loaders read ahead, so only the task knows."""
        self.batches.consumed += 1
        if self.streams.running:
            self.streams.running.consume()

    def train_dataloader(self) -> DataLoader[Batch] | JoinedBatches:
        listed = self._loader(self.splits.train + self._unlabelled, self.batches, self._with_audio)
        return JoinedBatches(listed, self.streams.running, self.trim) if self.streams.running else listed

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.scoring_loader(self.splits.validation)

    def test_dataloader(self) -> DataLoader[Batch]:
        """Without a batch, Lightning would skip the stage in which a task finishes its model."""
        return self.scoring_loader(self.splits.test or self.splits.validation[:1])

    def scoring_loader(self, clips: Sequence[Clip], with_audio: bool = False) -> DataLoader[Batch]:
        trainer = self._attached_trainer()
        batches = scoring_batches(clips, self.budget, trainer.global_rank, trainer.world_size)
        return self._loader(clips, batches, with_audio)

    def _loader(self, clips: Sequence[Clip], batches: Iterable[list[int]], with_audio: bool) -> DataLoader[Batch]:
        loading: dict[str, Any] = self._loading() | ({} if clips else {"workers": 0})
        return batch_loader(BatchReader(clips, self.cache, self.trim, with_audio), batches, **loading)

    def _loading(self) -> dict[str, Any]:
        trainer = self._attached_trainer()
        on_gpu = trainer.strategy.root_device.type == "cuda"
        automatic = min(8, ((os.cpu_count() or 1) - 1) // trainer.num_devices) if on_gpu else 0
        return {"workers": automatic if self.num_workers is None else self.num_workers, "pinned": on_gpu}

    def _attached_trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    def state_dict(self) -> dict[str, Any]:
        stream = self.streams.running
        return {"consumed": self.batches.consumed} | ({"stream": stream.state_dict()} if stream else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches.consumed = state_dict["consumed"]
        if self.streams.running:
            self.streams.running.load_state_dict(state_dict["stream"])

    def teardown(self, stage: str) -> None:
        if self.streams.running:
            self.streams.running.close()
