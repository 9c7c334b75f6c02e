"""`report.html`: one page with no scripts and no outside files."""

import csv
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ssl_ser.evaluation import charts
from ssl_ser.evaluation.caveats import caveats
from ssl_ser.evaluation.metrics import confidence_bins
from ssl_ser.evaluation.outcome import Outcome, Scored
from ssl_ser.evaluation.scores import emotion_scores, grouped, scores_by_test_set
from ssl_ser.storage import write_text

REPORT = "report.html"
_WORST = 20
_CURVES = {"Training loss": ("/loss",), "Validation": ("val/uar", "val/ccc"), "Adversary": ("/domain_accuracy",)}
_templates = Environment(
    loader=PackageLoader("ssl_ser.evaluation"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.globals["canvas"] = charts


def write_report(folder: Path, outcome: Outcome, results: dict[str, Any]) -> None:
    page = _templates.get_template("report.html").render(
        title="/".join(folder.absolute().parts[-2:]),
        results=results,
        test_sets=scores_by_test_set(results),
        caveats=caveats(results["protocol"], results.get("absent_classes")),
        figures=figures(folder, outcome, results),
    )
    write_text(folder / REPORT, page)


def figure_pages(folder: Path, outcome: Outcome, results: dict[str, Any]) -> dict[str, str]:
    """Each of the report's figures as a page of its own."""
    page = _templates.get_template("page.html")
    return {title: page.render(title=title, body=body) for title, body in figures(folder, outcome, results).items()}


def figures(folder: Path, outcome: Outcome, results: dict[str, Any]) -> dict[str, Markup]:
    draw: Any = _templates.get_template("figures.html").module
    classes, labelled = results["protocol"]["labels"], [row for row in outcome.test if row.clip.label]
    made = {}
    if "confusion" in results:
        made["Confusion matrix"] = draw.confusion(classes, results["confusion"])
        speakers = grouped(labelled, lambda row: f"{row.clip.corpus}/{row.clip.speaker or '(no speaker)'}")
        scores = {name: emotion_scores(rows, classes, False) for name, rows in speakers.items()}
        ranked = sorted(scores.items(), key=lambda item: item[1]["uar"])
        made["UAR by speaker"] = draw.bars([(f"{name} ({own['count']})", own["uar"]) for name, own in ranked], 1)
        made["Reliability"] = draw.lines(_reliability(labelled), "top probability", "accuracy")
    if weights := outcome.layer_weights:
        made["Layer weights"] = draw.bars([(f"layer {i}", weight) for i, weight in enumerate(weights)], max(weights))
    for title, series in _curves(folder).items():
        made[title] = draw.lines(charts.chart(series), "step", "")
    for key in ("emotion", "corpus", "speaker") if outcome.points else ():
        groups = defaultdict(list)
        for point in outcome.points:
            groups[point[key] or "unknown"].append((point["x"], point["y"]))
        made[f"t-SNE by {key}"] = draw.scatter(charts.chart(dict(sorted(groups.items()))))
    if errors := worst_errors(outcome, _WORST):
        made["Worst errors"] = draw.errors(errors)
    return made


def worst_errors(outcome: Outcome, count: int) -> list[Scored]:
    """The misclassified clips whose labels got the least probability, each once."""
    errors = [row for row in outcome.test if row.clip.label and row.prediction.label not in (None, row.clip.label)]
    errors.sort(key=lambda row: row.prediction.probabilities[str(row.clip.label)])
    first: dict[str, Scored] = {}
    for row in errors:
        first.setdefault(str(row.clip), row)
    return list(first.values())[:count]


def _reliability(rows: list[Scored]) -> charts.Chart:
    confidence, correct, bins = confidence_bins(rows)
    observed = [(confidence[bins == own].mean(), correct[bins == own].mean()) for own in sorted(set(bins))]
    return charts.chart({"model": observed, "ideal": [(0, 0), (1, 1)]})


def _curves(folder: Path) -> dict[str, dict[str, list[charts.Point]]]:
    """From the CSV logs, averaged over any folds. Where a resumed run repeats steps, the later values count."""
    values: dict[tuple[str, int], dict[Path, float]] = defaultdict(dict)
    logs = [*folder.glob("logs/version_*/metrics.csv"), *folder.glob("folds/*/logs/version_*/metrics.csv")]
    for path in sorted(logs, key=lambda own: (len(own.parent.name), own.parent.name)):
        with path.open(newline="") as stream:
            for row in csv.DictReader(stream):
                if None not in (*row, *row.values()):  # a kill may have cut the last row short
                    for name, text in row.items():
                        if text and math.isfinite(float(text)):
                            values[name, int(row["step"])][path.parents[2]] = float(text)
    curves: dict[str, dict[str, list[charts.Point]]] = {title: defaultdict(list) for title in _CURVES}
    for (name, step), runs in sorted(values.items()):
        for title, endings in _CURVES.items():
            if name.endswith(endings):
                curves[title][name].append((step, sum(runs.values()) / len(runs)))
    return {title: series for title, series in curves.items() if series}
