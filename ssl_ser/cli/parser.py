"""What the commands that run Lightning share."""

import json
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NoReturn

import torch
import torch.distributed as dist
from jsonargparse import ArgumentParser
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from ssl_ser.data.datamodule import ROLES, as_list
from ssl_ser.errors import InputError, require

_LISTS = {f"--data.{name}" for name in (*ROLES, "labels", "label_map", "test_speakers", "validation_speakers")}
_LISTS |= {"--data.stream_weights", "--seeds", "--by", "--conditions"}
# Lightning's advice on things that this package has settled on purpose.
_SETTLED = (
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*module\(s\) in eval mode",
    r".*your dataloader is not resumable",
    r".*sync_dist=True",
    r".*LeafSpec",
    r".*There is a wandb run already in progress",
)


class Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if isinstance(cause := ex and (ex.__cause__ or ex), InputError):
            raise cause
        hint = " In YAML, put quotes around names such as '03' and 'no'." if "<class 'str'>" in message else ""
        if nested := re.search(
            r'"model.objectives".*' r"Errors:\n\s*- (.*?)\n\s*See `.*NestedArg\(key='([\w.]+)'", message, re.DOTALL
        ):
            message = f"--model.objectives.{nested[2]}: {' '.join(nested[1].split())}"
            hint = " --print_config shows the recipe's objectives, and their settings."
        typed = re.search(r"nrecognized arguments: (--[\w.-]+)", message)
        if meant := typed and get_close_matches(typed[1], self._option_string_actions, 1):
            hint = f" Did you mean {meant[0]}?"
        raise InputError(f"{message}\nSee `{self.prog} --help`.{hint}")


def with_text_lists(arguments: Sequence[str]) -> list[str]:
    """Rewrite `a,b`, `[a,b]` and `a b` as JSON, which the parser would otherwise read as YAML, where 03 is 3."""
    rewritten, rest = [], list(arguments)
    while rest:
        option, equals, value = rest[0].partition("=")
        if option not in _LISTS and option != "--data.folds":
            rewritten.append(rest.pop(0))
            continue
        rest[:1] = [value] if equals else []
        count = next((i for i, word in enumerate(rest) if word.startswith("--")), len(rest))
        require("".join(rest[:count]).strip("[], "), f"{option} has no value. Give one, or leave the option out.")
        rewritten.append(f"{option}={_as_json(option, rest[:count])}")
        del rest[:count]
    return rewritten


def _as_json(option: str, words: Sequence[str]) -> str:
    text = " ".join(words)
    if option == "--data.folds":
        lists = re.findall(r"\[[^][]*\]", text) if text.count("[") > 1 else as_list(text)
        is_scalar = len(lists) == 1 and "[" not in text  # a count or a column
        return text if is_scalar else json.dumps([as_list(own) for own in lists], ensure_ascii=False)
    if option == "--data.label_map" and text.startswith("{"):
        words = [text.strip("{}")]
    return text if text == "null" else json.dumps([name for own in words for name in as_list(own)], ensure_ascii=False)


@contextmanager
def running_lightning() -> Iterator[None]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for handler in logging.getLogger("ssl_ser").handlers:
        handler.addFilter(lambda _: getattr(rank_zero_only, "rank", 0) == 0)
    callers_group = dist.is_initialized()
    with warnings.catch_warnings():
        for message in _SETTLED:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                "The device is out of memory. Lower --data.batch_seconds, or when tuning, pass "
                "--model.encoder.activation_checkpointing true."
            ) from error
        except SIGTERMException:
            raise SystemExit(143) from None  # Lightning would exit with 0, as if the run had finished
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    if dist.is_initialized() and not callers_group:
        dist.barrier()
        dist.destroy_process_group()
