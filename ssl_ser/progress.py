"""Progress bars that stay out of the way of short jobs and log files."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(description: str, total: int, unit: str, **options: Any) -> tqdm:
    pause = 0.2 if sys.stderr.isatty() else 15
    return tqdm(desc=description, total=total, unit=unit, mininterval=pause, delay=1, dynamic_ncols=True, **options)
