"""`lightning compare`"""

import argparse
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ssl_ser.errors import require
from ssl_ser.storage import refuse_other_file, write_rows, write_text

if TYPE_CHECKING:
    from ssl_ser.evaluation.comparison import Comparison

_HEADER = ("Run", "Metric", "Value", "95% interval", "Difference", "Paired interval")
_SUFFIXES = {".md": "markdown", ".csv": "csv"}


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lightning compare", description="Compare runs with the first of them.")
    parser.add_argument("runs", nargs="+", type=Path, help="folders written by fit, crossval or test")
    parser.add_argument("--metrics", default="", help="such as uar,accuracy or arousal/ccc; `all`; by default uar")
    parser.add_argument("--format", choices=["terminal", "markdown", "csv"], help="by default, --output's suffix")
    parser.add_argument("--output", type=Path, help="a .md or .csv file to write")
    options = parser.parse_intermixed_args(arguments)
    output = options.output and options.output.expanduser()
    kind = options.format or (_SUFFIXES.get(output.suffix.lower()) if output else None) or "terminal"
    require(not output or kind != "terminal", "Give --output a name that ends in .md or .csv, or choose a --format.")

    from ssl_ser.cli.summary import print_table
    from ssl_ser.evaluation.comparison import compare

    metrics = [name for own in options.metrics.strip("[]").split(",") if (name := own.strip().lower())]
    rows = compare([path.expanduser() for path in options.runs], metrics)
    notes = list(dict.fromkeys(f"{row.run}: {row.notes}" for row in rows if row.notes))
    if kind == "terminal":
        print_table(_HEADER, map(_cells, rows), notes)
        return 0
    text = _csv(rows) if kind == "csv" else _markdown(rows, notes)
    if output:
        refuse_other_file(output, start=text.splitlines()[0].encode())
        write_text(output, text)
        print(f"Wrote {output}")
    else:
        print(text, end="")
    return 0


def _cells(row: "Comparison") -> list[str]:
    value = [f"{row.value:.3f}", f"{row.low:.3f} to {row.high:.3f}"]
    difference = [f"{row.difference:+.3f}", f"{row.difference_low:+.3f} to {row.difference_high:+.3f}"]
    return [row.run, row.metric, *value, *difference]


def _csv(rows: Sequence["Comparison"]) -> str:
    write_rows(stream := io.StringIO(newline=None), [rows[0]._fields, *rows])
    return stream.getvalue()


def _markdown(rows: Sequence["Comparison"], notes: Sequence[str]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

    table = [_HEADER, ["---"] * len(_HEADER), *map(_cells, rows)]
    return "".join([*(f"| {' | '.join(map(plain, row))} |\n" for row in table), *(f"\n{plain(n)}\n" for n in notes)])
