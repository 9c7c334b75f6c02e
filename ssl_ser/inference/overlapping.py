"""Decoding ahead of the model and reporting behind it, so that it waits for neither."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterator[Item], depth: int = 2) -> Iterator[Item]:
    """The same items, none of them None, and the same errors, made up to `depth` ahead."""
    thread = ThreadPoolExecutor(1, "read-ahead")
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


def one_behind(items: Iterator[Item]) -> Iterator[Item]:
    """Each item only once the next has been made, or has failed."""
    held = next(items, None)
    while held is not None:
        try:
            following = next(items, None)
        except Exception:
            yield held
            raise
        yield held
        held = following
