"""A run's folder: one run owns it, may continue in it, and is never overwritten."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ssl_ser.data.clips import Clip
from ssl_ser.data.splits import Splits
from ssl_ser.errors import InputError, require, some
from ssl_ser.evaluation.results import RESULTS
from ssl_ser.storage import PARTIAL, check_format, read_json, remove, write_json, write_text

_FORMAT = 1
_RECORD, _SPLITS, _LOCK = "run.json", "splits.jsonl", ".lock"
MEMBER_ENCODERS = "member_encoders"  # the setting that marks an ensemble
# Settings that may change when a run continues, because the result does not depend on them.
_INCIDENTAL = (
    "run_dir",
    "ckpt_path",
    "wandb.",
    "checkpoints.every_steps",
    "data.num_workers",
    "data.cache_gb",
    "model.compile",
    "model.encoder.init_args.activation_checkpointing",
    "trainer.callbacks",
    "trainer.enable_progress_bar",
    "trainer.log_every_n_steps",
    "trainer.logger",
    "trainer.profiler",
)


def timestamped(parent: Path) -> Path:
    """A new folder's name. The suffix keeps jobs apart that start in the same second."""
    return parent / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def check(self, config: dict[str, Any], inputs: dict[str, Any] | None = None) -> None:
        """Raise unless this run may start or continue here. `inputs` holds digests of the data and the encoder."""
        path, remedy = self.path, "Choose another --run_dir, or leave the option out."
        require(path.is_dir() or not path.exists(), f"{path} is a file. {remedy}")
        if not (path / _RECORD).exists():
            foreign = [own.name for own in path.glob("*") if own.name != _LOCK and own.suffix != PARTIAL]
            require(not foreign, f"{path} holds other files ({some(foreign, 3)}), and is not a run folder. {remedy}")
            return
        require(not (path / RESULTS).exists(), f"{path} holds a finished run, which is never overwritten. {remedy}")
        record = self.record()
        old, new = record["settings"], _settings(config)
        # A setting that only a later release has is at its default, and so behaves as before.
        changes = [f"{name} was {value}" for name, value in old.items() if new.get(name) != value]
        changes += [f"{name} is new" for name in new.keys() - old.keys() if name.endswith("class_path")]
        changes += [f"the {name} changed" for name, value in (inputs or {}).items() if record["inputs"][name] != value]
        require(not changes, f"{path} holds a different run ({some(changes, 5, '; ')}). {remedy}")

    @contextmanager
    def claim(self, config: dict[str, Any], inputs: dict[str, Any], splits: Splits | None) -> Iterator[str]:
        """Hold the folder against other processes, and yield the run's id."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is running in {self.path}. Wait, or choose another --run_dir.") from None
        with held:
            self.check(config, inputs)
            for leftover in self.path.glob(f".*{PARTIAL}"):
                remove(leftover)
            if not self.exists():
                record = {"id": uuid.uuid4().hex[:12], "settings": _settings(config), "inputs": inputs}
                write_json(self.path / _RECORD, {"format_version": _FORMAT, **record})
            write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
            if splits:
                self.write_splits(splits)
            yield self.record()["id"]

    def write_splits(self, splits: Splits) -> None:
        parts = splits.parts() | {"skipped": splits.skipped, "unread": splits.unread}
        lines = (json.dumps({"role": role, **clip.record()}) for role, own in parts.items() for clip in own)
        write_text(self.path / _SPLITS, "\n".join(lines) + "\n")

    def record(self) -> dict[str, Any]:
        record = read_json(self.path / _RECORD)
        check_format(record, _FORMAT, self.path / _RECORD)
        return record

    def exists(self) -> bool:
        return (self.path / _RECORD).exists()

    def encoder(self) -> str:
        """Where its encoder's weights came from; empty if they were random."""
        settings, prefix = self.record()["settings"], "model.encoder.init_args"
        return "" if settings.get(f"{prefix}.from_scratch") else settings.get(f"{prefix}.checkpoint") or ""

    def encoders(self) -> list[str]:
        """As `encoder`, for each member if this is an ensemble."""
        return self.record()["settings"].get(MEMBER_ENCODERS) or [self.encoder()]

    def learned_without_labels(self) -> bool:
        results = self.path / RESULTS
        return results.exists() and read_json(results)["protocol"].get("self_supervised", False)

    def tuned_its_encoder(self) -> bool:
        settings = self.record()["settings"]
        return not settings.get("model.encoder.class_path", "").endswith(".PretrainedEncoder") or any(
            settings.get(f"model.encoder.init_args.{name}") for name in ("tuned_layers", "lora_rank", "from_scratch")
        )

    def splits(self) -> Splits | None:
        """The clips of the run in this folder, if it is one."""
        if not self.exists():
            return None
        settings = self.record()["settings"]
        splits = Splits([], allow_speaker_overlap=settings["data.allow_speaker_overlap"])
        with (self.path / _SPLITS).open(encoding="utf-8") as lines:
            for fields in map(json.loads, lines):
                getattr(splits, fields.pop("role")).append(Clip(**fields))
        return splits


def _settings(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        flat.update(_settings(value, f"{name}.") if isinstance(value, dict) else {name: value})
    return {name: value for name, value in flat.items() if not name.startswith(_INCIDENTAL)}
