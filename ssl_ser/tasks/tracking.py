"""The `--wandb` options."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlparse

from lightning.pytorch.loggers import WandbLogger

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.evaluation.scores import Scored

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 30


@dataclass
class Tracking:
    """Weights & Biases. It never prompts, and a run never fails for want of it.

    Args:
        mode: `auto` follows WANDB_MODE; without that it is online if there are credentials, and else offline.
        project: The W&B project. By default WANDB_PROJECT, or ssl-ser.
        entity: The W&B team or user.
        audio_examples: Upload the audio of this many of the worst test errors.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    audio_examples: int = 0

    def start(self, folder: Path, run_id: str, config: dict[str, Any]) -> WandbLogger | None:
        mode = os.environ.get("WANDB_MODE", "auto") if self.mode == "auto" else self.mode
        if mode == "disabled":
            return None
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        import wandb

        def connect(mode: Literal["online", "offline"]) -> WandbLogger:
            run = wandb.init(
                mode=mode,
                project=self.project or os.environ.get("WANDB_PROJECT", "ssl-ser"),
                entity=self.entity,
                id=run_id,
                name=os.environ.get("WANDB_NAME", f"{folder.absolute().parent.name}/{folder.absolute().name}"),
                dir=folder,
                config=config,
                resume="allow" if mode == "online" else None,
                settings=wandb.Settings(init_timeout=_CONNECT_SECONDS, console="off"),
            )
            log.info(f"W&B: {run.url}" if mode == "online" else f"W&B is offline; see `wandb sync` and {folder}/wandb")
            return WandbLogger(experiment=run)

        if mode in ("auto", "online") and _has_credentials():
            try:
                return connect("online")
            except wandb.Error as error:
                log.warning(f"W&B cannot be reached: {str(error).splitlines()[0]}")
                wandb.teardown()
        return connect("offline")

    def report(self, logger: WandbLogger, results: dict[str, Any], rows: Sequence[Scored]) -> None:
        import wandb

        figures = {f"test/{name}": results[name] for name in ("uar", "accuracy", "macro_f1") if name in results}
        figures |= {f"test/recall/{name}": recall for name, recall in results.get("recall", {}).items()}
        for column, scores in results["targets"].items():
            figures |= {f"test/{column}/{name}": value for name, value in scores.items()}
        if "confusion" in results:
            labels = results["protocol"]["labels"]
            pairs = [(clip, prediction) for clip, prediction in rows if clip.label]
            figures["test/confusion"] = wandb.plot.confusion_matrix(
                y_true=[labels.index(clip.label) for clip, _ in pairs],
                preds=[labels.index(prediction.label) for _, prediction in pairs],
                class_names=labels,
            )
            errors = [(clip, prediction) for clip, prediction in pairs if clip.label != prediction.label]
            errors.sort(key=lambda pair: pair[1].probabilities[pair[0].label or ""])
            if worst := errors[: max(self.audio_examples, 0)]:
                figures["test/worst_errors"] = [
                    wandb.Audio(clip.read(), SAMPLE_RATE, f"{clip.label}, predicted {prediction.label}")
                    for clip, prediction in worst
                ]
        logger.experiment.log(figures)
        logger.experiment.summary.update({"protocol": results["protocol"]})


def _has_credentials() -> bool:
    """Looks where `wandb login` writes, since asking W&B itself may open a prompt."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    for path in [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, NetrcParseError):
            return host in netrc(os.path.expanduser(path)).hosts
    return False
