"""`lightning check`"""

import argparse
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from ssl_ser.checking.inventory import NO_SPEAKER, UNLABELLED, Inventory, check
from ssl_ser.cli.summary import print_table
from ssl_ser.data.label_map import LabelMap
from ssl_ser.errors import some
from ssl_ser.storage import refuse_other_file, write_csv

_HEADER = ("listing", "line", "file", "problem", "cause_and_remedy")
_MOST_SPEAKERS, _MOST_LABELS = 100, 16


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "lightning check",
        description="Count what corpora hold, and list each clip that needs attention. Exits with 1 if there is one.",
    )
    parser.add_argument("corpus", nargs="+", help="a manifest, folder, path pattern, description or known name")
    parser.add_argument("--label_map", "--data.label_map", default="", help="labels to rename: excited=happy,S=sad")
    parser.add_argument("--output", type=lambda text: Path(text).expanduser(), help="also write the problems as CSV")
    options = parser.parse_args(arguments)
    if options.output:
        refuse_other_file(options.output, start=",".join(_HEADER).encode())
    specs = [spec for word in options.corpus for spec in ([word] if os.path.exists(word) else _parts(word))]
    inventories, problems = check(specs, LabelMap.parse(_parts(options.label_map)))
    if options.output:
        write_csv(options.output, [_HEADER, *((p.origin, p.line, p.file, p.kind, p.message) for p in problems)])
    for inventory in inventories:
        _describe(inventory)
    for problem in problems:
        # A file's name need not be valid text.
        print(f"[{problem.kind}] {problem}".encode(errors="backslashreplace").decode())
    kinds = _counts(Counter(problem.kind for problem in problems), 20)
    print(f"{len(problems)} problem{'s' * (len(problems) > 1)}: {kinds}" if problems else "No problems found.")
    print("Silence is judged by level alone, so music, tones and noise pass as speech.")
    return 1 if problems else 0


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.removeprefix("[").removesuffix("]").split(",") if part.strip()]


def _counts(counts: Counter[Any], limit: int = 10, unit: str = "") -> str:
    return some((f"{name}{unit} ({count})" for name, count in counts.most_common()), limit)


def _describe(corpus: Inventory) -> None:
    seconds, labels, classes = corpus.seconds, corpus.labels, set(corpus.classes)
    print(
        f"{corpus.name}: {len(seconds)} readable clips of {len(corpus.heard)}, {sum(seconds) / 3600:.2f} hours "
        f"({sum(seconds) / 60:.1f} min), {len(corpus.speakers)} speakers, {len(classes)} classes"
    )
    if not seconds:
        return
    facts = {
        "Length": f"{min(seconds):.2f} to {max(seconds):.2f} s, median {median(seconds):.2f} s",
        "Sample rates": _counts(corpus.rates, unit=" Hz"),
        "Channels": _counts(corpus.channels),
        "Formats": _counts(corpus.codecs),
        "Given splits": _counts(corpus.splits),
        "Excluded unless named": _counts(
            Counter({n: labels[n] for n in labels if n not in classes and n != UNLABELLED})
        ),
        "Unlabelled": labels[UNLABELLED],
    }
    print("\n".join(f"  {name}: {value}" for name, value in facts.items() if value))
    shown = sorted((name for name, _ in labels.most_common(_MOST_LABELS)), key=lambda n: (n not in classes, n))
    speakers = corpus.speakers[:_MOST_SPEAKERS] + [NO_SPEAKER] * (NO_SPEAKER in corpus.by_speaker)
    rows = [*((name, corpus.by_speaker[name]) for name in speakers), ("(all)", labels)]
    hidden = {"speakers": len(corpus.speakers) - _MOST_SPEAKERS, "labels": len(labels) - _MOST_LABELS}
    print_table(
        ("Speaker", *shown, "(all)"),
        ([name, *(str(own[label]) for label in shown), str(own.total())] for name, own in rows),
        [f"The table leaves out {count} more {name}." for name, count in hidden.items() if count > 0]
        + [f"Note: {note}" for note in corpus.notes()],
    )
