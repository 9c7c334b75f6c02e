import csv
import shutil
from dataclasses import replace

import pytest

from ssl_ser.evaluation.comparison import compare
from ssl_ser.evaluation.outcome import Outcome, Scored
from ssl_ser.models.prediction import Prediction
from tests.runs import results
from tests.tiny import clip, read_rows


def test_pairing_sees_a_small_steady_gain_that_the_intervals_hide(trained, tmp_path):
    """Speakers range from bad to good, and the second run gets one more of each one's 40 clips right."""
    for gain in (0, 1):
        rows = [
            Scored(clip(f"{who}-{i}", str(who), "ab"[i % 2]), Prediction(guess, {"a": 0.5, "b": 0.5}))
            for who in range(12)
            for i in range(40)
            for guess in ["ab"[(i + (i >= 3 * who + gain)) % 2]]
        ]
        replace(Outcome.load(trained), test=rows[:: 1 - 2 * gain]).save(tmp_path / str(gain))
    first, second = compare([tmp_path / "0", tmp_path / "1"])
    assert second.low < first.value < second.value < first.high
    assert (second.difference, second.difference_low, second.difference_high) == pytest.approx([1 / 40] * 3)


def test_a_run_and_itself_differ_by_nothing(cli, trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "=a|b")
    rows = list(
        csv.DictReader(cli("compare", trained, copy.name, "--format", "csv", "--metrics", "all").out.splitlines())
    )
    assert {row[name] for row in rows for name in ("difference", "difference_low", "difference_high")} == {"0.0"}
    found = results(trained)
    for row in rows:
        assert [float(row[name]) for name in ("value", "low", "high")] == pytest.approx(
            [found[row["metric"]], *found[f"{row['metric']}_interval"]]
        )
    assert rows[1]["run"] == "'=a|b" and len(rows) == 10
    cli("compare", trained, copy.name, "--output", "table.md")
    assert "| =a\\|b | uar | " in (tmp_path / "table.md").read_text()
    cli("compare", trained, copy.name, "--output", "table.csv")
    assert len(read_rows(tmp_path / "table.csv")) == 2


def test_other_test_sets_are_refused(cli, fit):
    first, other_fold = fit("probe"), fit("probe", "--data.fold", 1, name="other")
    assert "test sets differ (12 and 6 clips, 0 in common)" in cli("compare", first, other_fold, code=2).err
    assert "holds no test results" in cli("compare", first, "nowhere", code=2).err
    assert "+0.000" in cli("compare", first, fit("wav2vec_multitask", "--seed", 5, name="tuned")).out


def test_other_folds_or_labels_of_the_same_audio_are_refused(cli, trained, tmp_path):
    outcome = Outcome.load(trained)
    first, *rest = outcome.test
    for name, row in [
        ("folds", first._replace(fold=1)),
        ("labels", first._replace(clip=replace(first.clip, label="sad"))),
    ]:
        replace(outcome, test=[row, *rest]).save(tmp_path / name)
        assert f"but other {name}" in cli("compare", trained, name, code=2).err


def test_results_record_the_protocol(fit, source, tmp_path):
    text = source.read_text().replace("angry", "ANGER").replace("\n0_", "\n./0_")
    folder = shutil.copytree(source.parent, tmp_path / "source")
    (folder / source.name).write_text(text)
    protocol = results(fit("probe", "--data.train", folder / source.name, "--seed_everything", 7))["protocol"]
    assert (protocol["label_map"], protocol["seed"], protocol["split_seed"]) == ({"anger": "angry"}, 7, 0)
    assert protocol["clips"] == {"train": 18, "validation": 6, "unlabelled": 0, "test": 12}
    assert "mean recall" in protocol["metrics"]["uar"] and protocol["versions"]["torch"]
    elsewhere = results(fit("probe", name="elsewhere"))["protocol"]
    assert all(protocol[name] == elsewhere[name] for name in ("split_fingerprint", "test_fingerprint"))
