"""The roles of corpora, and lists of names as people type them."""

import os

Names = list[str] | str | None
ROLES = ("train", "target", "test", "unlabelled")


def as_list(names: Names) -> list[str]:
    """Read `a,b` and `[a, b]` as lists of text. A path that exists stays whole, commas and all."""
    if not isinstance(names, str):
        return list(names or [])
    if os.path.exists(names):
        return [names]
    parts = names.strip().removeprefix("[").removesuffix("]").split(",")
    return [name for part in parts if (name := part.strip().strip("'\""))]
