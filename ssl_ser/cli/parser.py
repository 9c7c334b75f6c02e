"""The parser of the commands that run Lightning: short errors, and lists that stay text."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NoReturn

from jsonargparse import ArgumentParser

from ssl_ser.cli.class_options import asks_for_help
from ssl_ser.data.names import ROLES, as_list
from ssl_ser.errors import InputError, require

_LISTS = {f"--data.{name}" for name in (*ROLES, "labels", "label_map", "test_speakers", "validation_speakers")}
_LISTS |= {"--data.stream_weights", "--seeds", "--by", "--conditions"}


class Parser(ArgumentParser):
    def add_full_help(self) -> None:
        self.add_argument("--help_all", action="help", help="A slower list, with types and all of Lightning's options.")

    def help_if_asked(self, arguments: Sequence[str]) -> None:
        if asks_for_help(arguments):
            self.print_help()
            self.exit()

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
