"""Pseudo-labels and `suggest`, through the command line."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ssl_ser.corpora.demo import SOURCE, TARGET, read_demo
from ssl_ser.inference.selection import choose_diverse
from tests.runs import Trace, assert_same_weights, probabilities, results, with_callback
from tests.tiny import read_rows, tone_corpus, write_rows

LONGER = ("--data.min_epoch_steps", 15)


def test_the_teacher_labels_the_hidden_clips_and_no_others(cli, fit, tmp_path):
    manifest = tone_corpus(tmp_path / "own", takes=4)
    run = fit("wav2vec_pseudolabel", "--data.train", manifest, "--data.label_share", 0.25, *LONGER)
    protocol, rows = results(run)["protocol"], read_rows(run / "pseudo_labels.csv")
    truth = {str(manifest.parent / row["path"]): row["label"] for row in read_rows(manifest)}
    assert (protocol["clips"]["train"], protocol["clips"]["unlabelled"]) == (9, 27) and len(rows) == 27
    assert {f"own/{row['speaker']}" for row in rows} <= set(protocol["speakers"]["unlabelled"])
    assert not set(protocol["speakers"]["unlabelled"]) & {
        *protocol["speakers"]["test"],
        *protocol["speakers"]["validation"],
    }
    assert all(row["label_source"] == "model" and row["label"] == truth[row["path"]] for row in rows)
    figures = protocol["held_out"]["selected"]["pseudo_labels"]
    assert figures["teacher_uar"] == 1 and all(figures[f"accepted/{name}"] > 0.1 for name in protocol["labels"])

    tested = probabilities(run / "predictions.csv")
    cli("predict", run, *tested, "--output", "scores.csv", "--no_speech_detection")
    np.testing.assert_allclose(list(probabilities(tmp_path / "scores.csv").values()), list(tested.values()), atol=1e-5)


def test_hidden_and_target_labels_are_never_read_and_a_resumed_run_is_the_same(fit, target, tmp_path):
    rows = [row | {"path": target.parent / row["path"]} for row in read_rows(target)]
    shuffled = [row | {"label": other["label"]} for row, other in zip(rows, rows[::-1], strict=True)]
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    options = ("--model.encoder.tuned_layers=1", "--checkpoints.every_steps=1", "--data.target")
    first = fit("wav2vec_pseudolabel", *options, write_rows(tmp_path / "a/t.csv", rows), name="first")
    options += (write_rows(tmp_path / "b/t.csv", shuffled),)
    fit("wav2vec_pseudolabel", *options, *with_callback(Trace, path=str(tmp_path / "trace"), stop_at=6), code=2)
    assert_same_weights(first, fit("wav2vec_pseudolabel", *options))


def test_a_threshold_that_nothing_clears_is_warned_of(cli, source, target, encoders):
    options = ("--model.objectives.pseudo_labels.min_confidence=1", "--trainer.max_epochs=1", *LONGER)
    data = ("--data.train", source, "--data.target", target, "--model.encoder.checkpoint", encoders["wav2vec2"])
    assert (
        "no clip was accepted as angry, happy, sad" in cli("fit", "--config=wav2vec_pseudolabel", *data, *options).err
    )


def test_one_clip_is_chosen_of_each_kind_and_copies_count_once():
    random = np.random.default_rng(0)
    kinds = np.repeat([0, 1, 2], [40, 5, 5])
    points, doubts = np.eye(3)[kinds] + random.normal(0, 0.02, (50, 3)), np.array([0.9, 0.5, 0.7])[kinds]
    assert kinds[choose_diverse(points, doubts, 3)].tolist() == [0, 2, 1]
    assert len(choose_diverse(np.eye(3)[kinds], doubts, 10)) == 3


@pytest.fixture
def demo_run(cli, encoders, tmp_path):
    cli("fit", "--config=probe", "--model.encoder.checkpoint", encoders["wav2vec2"], "--run_dir", tmp_path / "demo")
    return tmp_path / "demo"


def test_suggestions_go_from_a_folder_back_into_training(cli, demo_run, encoders, tmp_path):
    (pool := tmp_path / "pool").mkdir()
    truth = {shutil.copy(own.path, pool): own for own in read_demo(TARGET)[:48]}
    soundfile.write(pool / "silence.wav", np.zeros(16000), 16000)
    (pool / "broken.wav").write_text("no audio")
    output = cli("suggest", demo_run, pool, "--count=3", "--confidence=0.4", "--adapt", code=1)
    asked, labelled = (read_rows(tmp_path / "suggestions" / name) for name in ("to_label.csv", "model_labelled.csv"))
    assert "broken.wav" in output.out and "Scored 48 clips" in output.out

    cli("predict", demo_run, *truth, "--adapt", *truth, "--output", "scores.csv")
    scores = {file: sorted(own) for file, own in probabilities(tmp_path / "scores.csv").items()}
    least_sure = sorted(scores, key=lambda file: scores[file][-1] - scores[file][-2])
    chosen = {row["path"] for row in asked}
    assert len(chosen) == 3 and chosen <= set(least_sure[:30]) and not any(row["label"] for row in asked)
    assert {row["path"] for row in labelled} == {file for file in scores if scores[file][-1] >= 0.4} - chosen
    assert {row["label_source"] for row in labelled} == {"model"}
    assert "may hold someone's labels" in cli("suggest", demo_run, pool, code=2).err

    filled = [row | {"label": truth[row["path"]].label, "speaker": truth[row["path"]].speaker} for row in asked]
    write_rows(tmp_path / "suggestions/to_label.csv", filled)
    corpora = "synthetic-source,suggestions/to_label.csv,suggestions/model_labelled.csv"
    cli(
        "fit",
        "--config=probe",
        "--model.encoder.checkpoint",
        encoders["wav2vec2"],
        "--data.train",
        corpora,
        "--run_dir=b",
    )
    protocol = results(tmp_path / "b")["protocol"]
    assert protocol["labels"] == results(demo_run)["protocol"]["labels"]
    assert sum(protocol["clips"].values()) == 160 + 3 + len(labelled)
    assert not {row["file"] for row in read_rows(tmp_path / "b/predictions.csv")} & {row["path"] for row in labelled}


def test_suggest_leaves_out_what_the_run_has_labels_for_or_tests_on(cli, encoders, tmp_path):
    options = ("--model.encoder.checkpoint", encoders["wav2vec2"], "--data.train=synthetic-source")
    cli("fit", "--config=probe", *options, "--data.label_share=0.25", "--run_dir=run")
    protocol = results(tmp_path / "run")["protocol"]
    output = cli("suggest", "run", "synthetic-source", "-n", 5)
    assert f"Scored {protocol['clips']['unlabelled']} clips" in output.out
    shutil.copytree(Path(read_demo(SOURCE)[0].path).parent, "copies")
    assert output.out.splitlines()[0] in cli("suggest", "run", "copies", "--output_dir=again").out
    speakers = {f"synthetic-source/{row['speaker']}" for row in read_rows(tmp_path / "suggestions/to_label.csv")}
    assert speakers <= set(protocol["speakers"]["unlabelled"])


def test_a_long_recording_is_suggested_in_segments(cli, demo_run, demo_waves, tmp_path):
    (pool := tmp_path / "pool").mkdir()
    soundfile.write(
        pool / "call.wav", np.concatenate([own for wave in demo_waves * 6 for own in (wave, [0] * 40000)]), 16000
    )
    cli("suggest", demo_run, pool, "-n", 2, "--confidence=0")
    rows = [row for own in (tmp_path / "suggestions").iterdir() for row in read_rows(own)]
    spans = np.array(sorted((float(row["start"]), float(row["end"])) for row in rows))
    assert len(spans) > 5 and (np.diff(spans.ravel()) >= 0).all()


def test_suggested_rows_that_lack_a_class_do_not_remove_it(fit, source, target, tmp_path):
    rows = [row | {"path": target.parent / row["path"]} for row in read_rows(target) if row["label"] != "sad"]
    added = write_rows(tmp_path / "added.csv", [row | {"label_source": "model"} for row in rows])
    assert results(fit("probe", "--data.train", f"{source},{added}"))["protocol"]["labels"] == ["angry", "happy", "sad"]
