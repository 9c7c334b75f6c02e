"""The error that users are meant to see."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or data. The message names the cause and the remedy; the CLI prints it and exits with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def some(items: Iterable[object], limit: int = 10, separator: str = ", ") -> str:
    """List the first few items in a message."""
    texts = [str(item) for item in items]
    rest = [f"and {len(texts) - limit} more"] if len(texts) > limit else []
    return separator.join(texts[:limit] + rest)
