"""The table that ends a run."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def print_results(results: dict[str, Any], paths: dict[str, Path]) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    protocol = results["protocol"]
    corpora = {name: scores for name, scores in results["corpora"].items() if scores}
    if corpora:
        table = Table("Test set", "Clips", "UAR", "95% interval", "Accuracy", "Macro F1", box=box.SIMPLE_HEAD)
        for name, scores in [*corpora.items(), *([("all", results)] if len(corpora) > 1 else [])]:
            low, high = scores["uar_interval"]
            uar, accuracy, f1 = (f"{scores[metric]:.3f}" for metric in ("uar", "accuracy", "macro_f1"))
            table.add_row(name, str(scores["count"]), uar, f"{low:.3f} to {high:.3f}", accuracy, f1)
        console.print(table)
        console.print("Recall: " + ", ".join(f"{name} {recall:.2f}" for name, recall in results["recall"].items()))
    for column, scores in results["targets"].items():
        metric = "ccc" if "ccc" in scores else "uar"
        console.print(f"{column}: {metric.upper()} {scores[metric]:.3f} on {scores['count']} clips")
    for line in [*_caveats(results, protocol), *(f"{name}: {path}" for name, path in paths.items())]:
        console.print(line)


def _caveats(results: dict[str, Any], protocol: dict[str, Any]) -> list[str]:
    absent, skipped = results.get("absent_classes", []), protocol["skipped_as_too_short"]
    caveats = {
        "SYNTHETIC audio was used: these scores say nothing about real speech.": protocol["synthetic"],
        "SPEAKER-DEPENDENT: speakers may be in both training and test.": protocol["speaker_overlap_allowed"],
        "Some test clips name no speaker, so they may share speakers with training.": not protocol[
            "test_speakers_known"
        ],
        "The model's run folder is absent, so overlap with its training data is unchecked.": (
            not protocol.get("overlap_checked", True)
        ),
        "The statistics come from --adapt, which may have heard the test speakers.": protocol.get("adapted_on"),
        f"No test clips, and so not in the UAR: {', '.join(absent)}.": absent,
        f"{len(skipped)} clips were too short to use; results.json lists them.": skipped,
    }
    return [text for text, applies in caveats.items() if applies]
