"""The `--wandb` options."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlparse

from lightning.pytorch.loggers import WandbLogger

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.evaluation.report import figure_pages, worst_errors

if TYPE_CHECKING:
    from wandb import Run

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

    @contextmanager
    def session(self, folder: Path, run_id: str, config: dict[str, Any]) -> Iterator["Session"]:
        mode = os.environ.get("WANDB_MODE", "auto") if self.mode == "auto" else self.mode
        run = None if mode == "disabled" else self._start(mode, folder, run_id, config)
        with run or nullcontext():
            yield Session(run, self.audio_examples)

    def _start(self, mode: str, folder: Path, run_id: str, config: dict[str, Any]) -> "Run":
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        import wandb

        def connect(mode: Literal["online", "offline"]) -> "Run":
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
            return run

        if mode in ("auto", "online") and _has_credentials():
            try:
                return connect("online")
            except wandb.Error as error:
                log.warning(f"W&B cannot be reached: {str(error).splitlines()[0]}")
                wandb.teardown()
        return connect("offline")


@dataclass
class Session:
    """A W&B run, or none."""

    run: "Run | None" = None
    audio_examples: int = 0

    def logger(self, prefix: str = "") -> WandbLogger | None:
        return WandbLogger(experiment=self.run, prefix=prefix) if self.run else None

    def report(self, folder: Path, outcome: Outcome, results: dict[str, Any]) -> None:
        if self.run is None:
            return
        import wandb

        figures = {f"test/{name}": value for name, value in results.items() if isinstance(value, float)}
        figures |= {f"test/recall/{name}": recall for name, recall in results.get("recall", {}).items()}
        for column, scores in results["targets"].items():
            figures |= {f"test/{column}/{name}": value for name, value in scores.items() if isinstance(value, float)}
        logged: dict[str, Any] = figures | {
            f"report/{title}": wandb.Html(page, inject=False, data_is_not_path=True)
            for title, page in (figure_pages(folder, outcome, results) if outcome.test else {}).items()
        }
        if "confusion" in results:
            logged["selected/val_uar"] = results["validation"]["uar"]
            labels, rows = results["protocol"]["labels"], [row for row in outcome.test if row.clip.label]
            logged["test/confusion"] = wandb.plot.confusion_matrix(
                y_true=[labels.index(row.clip.label) for row in rows],
                preds=[labels.index(row.prediction.label) for row in rows],
                class_names=labels,
            )
        if outcome.test and (worst := worst_errors(outcome, max(self.audio_examples, 0))):
            logged["test/worst_errors"] = [
                wandb.Audio(row.clip.read(), SAMPLE_RATE, f"{row.clip.label}, predicted {row.prediction.label}")
                for row in worst
            ]
        self.run.log(logged)
        self.run.summary.update({"protocol": results["protocol"]})


def _has_credentials() -> bool:
    """Looks where `wandb login` writes, since asking W&B itself may open a prompt."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    for path in [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, NetrcParseError):
            return host in netrc(os.path.expanduser(path)).hosts
    return False
