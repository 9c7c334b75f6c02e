"""The tables that commands end with."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ssl_ser.evaluation.caveats import caveats
from ssl_ser.evaluation.scores import scores_by_test_set


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 300)
    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    if table.row_count:
        console.print(table)
    for note in notes:
        print(note)


def span(interval: Sequence[float], sign: str = "") -> str:
    return f"{interval[0]:{sign}.3f} to {interval[1]:{sign}.3f}"


def print_held_out(moments: dict[str, dict[str, dict[str, float]]]) -> None:
    """What the objectives that judge themselves found at the start, and with the selected weights."""
    start = moments.get("start", {})
    rows = (
        [
            f"{name} {kind}".replace("_", " "),
            f"{start[name][kind]:.3f}" if kind in start.get(name, {}) else "",
            f"{end:.3f}",
        ]
        for name, figures in moments.get("selected", {}).items()
        for kind, end in figures.items()
    )
    print_table(("On validation", "At the start", "Selected"), rows)


def print_results(results: dict[str, Any], paths: dict[str, Path]) -> None:
    print_held_out(results["protocol"].get("held_out", {}))
    rows = [
        [name, str(scores["count"]), f"{scores['uar']:.3f}", span(scores["uar_interval"])]
        + [f"{scores[metric]:.3f}" for metric in ("accuracy", "macro_f1", "calibration_error")]
        for name, scores in scores_by_test_set(results)
    ]
    notes = []
    if "recall" in results:
        notes.append("Recall: " + ", ".join(f"{name} {recall:.2f}" for name, recall in results["recall"].items()))
    for column, scores in results["targets"].items():
        metric = "ccc" if "ccc" in scores else "uar"
        figure = f"{scores[metric]:.3f} ({span(scores[f'{metric}_interval'])})"
        notes.append(f"{column}: {metric.upper()} {figure} on {scores['count']} clips")
    if "uar" in results.get("validation", {}):
        notes.append(f"Validation UAR, to choose settings by: {results['validation']['uar']:.3f}")
    notes += caveats(results["protocol"], results.get("absent_classes"))
    header = ("Test set", "Clips", "UAR", "95% interval", "Accuracy", "Macro F1", "ECE")
    print_table(header, rows, [*notes, *(f"{name}: {path}" for name, path in paths.items())])
