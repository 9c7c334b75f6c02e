import re
import shutil

import numpy as np
import pytest

from tests.runs import probabilities, process, results
from tests.tiny import read_rows, tone_corpus, write_rows


@pytest.fixture
def fresh(tmp_path):
    """Rows of speakers that no run has heard."""
    manifest = tone_corpus(tmp_path / "fresh", speakers=2, seed=9)
    return [row | {"path": manifest.parent / row["path"]} for row in read_rows(manifest)]


@pytest.fixture
def score(cli, trained, tmp_path):
    def run(rows, *options, model=trained, code=0):
        folder = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        data = ("--data.test", write_rows(tmp_path / "new.csv", rows)) if rows else ()
        output = cli("test", model, *data, "--output_dir", folder, "--trainer.precision", 32, *options, code=code)
        return output.err if code else folder

    return run


def test_without_data_the_runs_own_result_comes_back(score, trained):
    again = score(None)
    found, expected = (probabilities(folder / "predictions.csv") for folder in (again, trained))
    assert list(found) == list(expected)
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-6)
    assert results(again)["protocol"]["split_fingerprint"] == results(trained)["protocol"]["split_fingerprint"]


def test_labels_map_by_name(score, fresh):
    whole = probabilities(score(fresh) / "predictions.csv")
    rows = [row | {"label": row["label"].upper()} for row in reversed(fresh) if row["label"] != "angry"]
    part = score(rows)
    assert results(part)["absent_classes"] == ["angry"] and results(part)["count"] == 8
    for file, row in probabilities(part / "predictions.csv").items():
        np.testing.assert_allclose(row, whole[file], atol=1e-6)


def test_an_unseen_label_is_named(score, fresh):
    fresh[0]["label"] = "smug"
    assert "does not learn: smug" in score(fresh, code=2)
    assert results(score(fresh, "--data.labels", "angry,happy,sad"))["count"] == 11


def test_training_speakers_and_audio_are_refused(score, fresh, source, trained, tmp_path):
    copy = shutil.copy(source.parent / "0_0_0.wav", tmp_path / "renamed.wav")
    assert "Identical audio" in score([*fresh, fresh[0] | {"path": copy}], code=2)
    namesakes = [row | {"speaker": "source0"} for row in fresh]
    assert "are in both" in score(namesakes, "--data.shared_speakers", "true", code=2)
    moved = shutil.copytree(trained / "model", tmp_path / "moved")
    assert not results(score(fresh, model=moved))["protocol"]["overlap_checked"]


def test_results_say_which_statistics_were_used(score, fresh, tmp_path):
    folders = [score(fresh), score(fresh, "--domain", "source"), score(fresh, "--adapt", tmp_path / "fresh")]
    assert [results(own)["protocol"]["statistics"]["new"] for own in folders] == ["target", "source", "adapted"]
    assert len({results(own)["log_loss"] for own in folders}) == 3
    assert "source, target, pooled" in score(fresh, "--domain", "mars", code=2)


@pytest.mark.parametrize(("clips", "processes"), [(7, 2), (7, 3), (1, 2)])
def test_each_clip_counts_once_on_any_number_of_processes(score, trained, fresh, tmp_path, clips, processes):
    alone = score(fresh[:clips])
    options = ("--trainer.devices", processes, "--trainer.precision", 32, "--data.batch_seconds", 0.1)
    process("test", trained, "--data.test", tmp_path / "new.csv", "--output_dir", tmp_path / "many", *options)
    assert len(read_rows(tmp_path / "many/predictions.csv")) == clips
    for name in ("count", "uar", "uar_interval", "confusion"):
        assert results(tmp_path / "many")[name] == results(alone)[name]


def test_a_run_from_before_channels_and_label_maps_still_opens(score, cli, trained, tmp_path):
    old = shutil.copytree(trained, tmp_path / "old")
    for name in ("splits.jsonl", "outcome.json", "run.json"):
        pattern = r'"channel": null, "raw": null, "scales": \{\}, "line": \d+, |"data.label_map": null,'
        text, removed = re.subn(pattern, "", (old / name).read_text())
        assert removed
        (old / name).write_text(text)
    assert results(score(None, model=old))["uar"] == results(trained)["uar"]
    cli("compare", old, trained)
