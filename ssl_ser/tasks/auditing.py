"""Auditing a finished model on its test speakers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ssl_ser.data.datamodule import EmotionData
from ssl_ser.errors import require
from ssl_ser.evaluation.audit import Auditor
from ssl_ser.evaluation.caveats import caveats
from ssl_ser.models.hardware import choose_device
from ssl_ser.storage import write_json
from ssl_ser.tasks.testing import load_for_testing

AUDIT = "audit.json"
_FORMAT = 1


def audit(
    path: Path,
    data: EmotionData,
    output: Path,
    domain: str | None,
    groups: Sequence[str],
    conditions: Sequence[str],
    max_clips: int,
    device: str,
) -> dict[str, Any]:
    require(not (output / AUDIT).exists(), f"{output} already holds an audit. Choose another --output_dir.")
    require(max_clips > 0, "--max_clips must be 1 or more.")
    task, protocol = load_for_testing(path, data, domain)
    require(task.model.labels, "An audit scores emotion classes, and this model has none. Use `lightning test`.")
    require(not task.model.per_speaker, "A model that is standardised for each speaker cannot be audited.")
    auditor = Auditor(task.model.to(choose_device(device)), task.domains, data.store)
    splits = data.splits
    findings = auditor.run(splits.test, [] if data.specs["test"] else splits.validation, groups, conditions, max_clips)
    findings = {"format_version": _FORMAT, **findings, "caveats": caveats(protocol), "protocol": protocol}
    write_json(output / AUDIT, findings)
    return findings
