"""Time and memory of `lightning check` as a manifest grows. Run: python benchmarks/check_scaling.py [ROWS ...]"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from ssl_ser.storage import write_csv

LABELS = ("angry", "happy", "neutral", "sad")


def write_corpus(folder: Path, rows: int) -> Path:
    """A file of 0.1 s for each row, so that the cost of a row is not hidden by that of decoding. 1% are missing."""
    random = np.random.default_rng(0)
    for row in range(rows):
        (folder / str(row // 100)).mkdir(exist_ok=True)
        if row % 100:
            # Given a path, soundfile would wait for the disk after every file.
            soundfile.write(content := io.BytesIO(), random.normal(0, 0.1, 1600), 16000, format="WAV")
            (folder / f"{row // 100}/{row}.wav").write_bytes(content.getvalue())
    table = ((f"{row // 100}/{row}.wav", LABELS[row % 4], row // 100) for row in range(rows))
    write_csv(folder / "labels.csv", [("path", "label", "speaker"), *table])
    return folder / "labels.csv"


def main() -> None:
    print("| Rows | Seconds | CPU seconds | Peak memory, MB |\n|---|---|---|---|")
    for rows in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "ssl_ser", "check", write_corpus(Path(folder), rows)]
            started = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            seconds = time.perf_counter() - started
        assert os.waitstatus_to_exitcode(status) == 1, "the missing files were not reported"
        print(f"| {rows:,} | {seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f} |")


if __name__ == "__main__":
    main()
