"""Messages for mistakes in choosing or setting a part of the model, where the parser would speak of types."""

import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ssl_ser.encoders.base import EncoderSource
from ssl_ser.encoders.engineered.learners import Learner
from ssl_ser.errors import InputError
from ssl_ser.models.hardware import choose_precision
from ssl_ser.models.layer_pooling import LAYER_POOLINGS
from ssl_ser.models.time_pooling import TIME_POOLINGS


@contextmanager
def naming_the_part(arguments: Sequence[str]) -> Iterator[None]:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    typed, parts = dict(zip(words, [*words[1:], ""], strict=False)), _parts()
    for part, classes in parts.items():
        if (asked := typed.get(f"{part}.help")) is not None and (not asked or asked.startswith("--")):
            raise InputError(f"{part}.help takes a class: {_names(classes)}.")
    try:
        yield
    except InputError as error:
        if message := _explained(str(error), typed, parts):
            raise InputError(message) from None
        raise


def _explained(error: str, typed: dict[str, str], parts: dict[str, Sequence[type]]) -> str | None:
    if '"trainer.precision"' in error:
        choose_precision(typed.get("--trainer.precision"), "cpu", others="; int8 is for `predict` and `embed`")
    unknown = re.search(r"Expected a dot import path string: (.*)", error)
    refused = re.search(r"Option '(\w+)' is not accepted", error)
    for part, classes in parts.items():
        if unknown and typed.get(part) == unknown[1]:
            return f"{part} has no class '{unknown[1]}'. Choose from {_names(classes)}, or give a class's full path."
        if refused and f"{part}.{refused[1]}" in typed:
            owners = [own for own in classes if refused[1] in _settings(own)]
            return (
                f"{part}.{refused[1]} is no setting of the class that is chosen as {part}"
                + (f", but of {_names(owners)}" if owners else "")
                + ". --print_config shows the recipe's classes, and their settings."
            )
    return None


def _parts() -> dict[str, Sequence[type]]:
    return {
        "--model.encoder": _concrete(EncoderSource),
        "--model.encoder.learner": _concrete(Learner),
        "--model.time_pooling": TIME_POOLINGS,
        "--model.layer_pooling": LAYER_POOLINGS,
    }


def _concrete(base: type) -> list[type]:
    kinds: list[type] = base.__subclasses__()
    return [base] * (not inspect.isabstract(base)) + [own for kind in kinds for own in _concrete(kind)]


def _settings(kind: type) -> set[str]:
    return {name for own in kind.__mro__ if own.__module__ != "builtins" for name in inspect.signature(own).parameters}


def _names(classes: Sequence[type]) -> str:
    return ", ".join(sorted(own.__name__ for own in classes))
