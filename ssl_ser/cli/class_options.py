"""A class's constructor as a group of options. Importing the classes takes seconds, so `--help` reads their source."""

import ast
import inspect
import re
from collections.abc import Collection, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from jsonargparse import SUPPRESS, ArgumentParser

import ssl_ser

_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


def asks_for_help(arguments: Sequence[str]) -> bool:
    return not {"-h", "--help"}.isdisjoint(arguments)


def add_options(parser: ArgumentParser, path: str, prefix: str, for_help: bool, skip: Collection[str] = ()) -> None:
    """`path` names a class of this package. With `for_help`, the options can only be shown."""
    module, _, name = path.rpartition(".")
    if not for_help:
        parser.add_class_arguments(getattr(import_module(f"ssl_ser.{module}"), name), prefix, skip=set(skip))
        return
    source = ast.parse(Path(ssl_ser.__path__[0], *module.split(".")).with_suffix(".py").read_bytes())
    definition = next(own for own in source.body if isinstance(own, ast.ClassDef) and own.name == name)
    text, defaults = inspect.cleandoc(ast.get_docstring(definition) or ""), _defaults(definition)
    group = parser.add_argument_group(text.splitlines()[0].rstrip("."))
    for option, meaning in _ENTRY.findall(text):
        if option not in skip:
            words = " ".join(meaning.replace("%", "%%").split())
            group.add_argument(
                f"--{prefix}.{option}", metavar="VALUE", default=defaults.get(option, SUPPRESS), help=words
            )


def _defaults(definition: ast.ClassDef) -> dict[str, Any]:
    """Those that are plain values, of a dataclass or of `__init__`."""
    pairs: list[tuple[str, ast.expr | None]] = []
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            pairs.append((ast.unparse(node.target), node.value))
        elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
            pairs += zip((own.arg for own in node.args.args[::-1]), node.args.defaults[::-1], strict=False)
    return {name: value.value for name, value in pairs if isinstance(value, ast.Constant) and value.value is not None}
