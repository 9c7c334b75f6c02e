"""What training may not see does not change what it makes."""

import random

import pytest

from tests.runs import assert_same_weights, probabilities, results
from tests.tiny import read_rows, tone_corpus, write_rows


def shuffled_copy(manifest, folder, chosen=lambda row: True):
    rows = [row | {"path": manifest.parent / row["path"]} for row in read_rows(manifest)]
    affected = [row for row in rows if chosen(row)]
    for column in ("label", "arousal"):
        values = random.Random(0).sample([row[column] for row in affected], len(affected))
        for row, value in zip(affected, values, strict=True):
            row[column] = value
    return write_rows(folder / manifest.name, rows)


def test_the_targets_labels_are_never_read(fit, target, tmp_path):
    options = ("--data.labels", "angry,sad", "--model.encoder.tuned_layers", 1, "--model.objectives.arousal")
    options += ('{"class_path": "Dimension", "init_args": {"column": "arousal"}}',)
    plain = fit("wav2vec_dann", *options, "--data.target", target)
    shuffled = fit("wav2vec_dann", *options, "--data.target", shuffled_copy(target, tmp_path), name="shuffled")
    assert_same_weights(plain, shuffled)
    assert results(plain)["log_loss"] != results(shuffled)["log_loss"]


def test_self_training_reads_no_target_label_either(fit, target, tmp_path):
    plain = fit("best", "--data.target", target)
    assert_same_weights(plain, fit("best", "--data.target", shuffled_copy(target, tmp_path), name="shuffled"))


@pytest.mark.parametrize("recipe", ["probe", "best", "wav2vec_multitask"])
def test_test_labels_choose_nothing(fit, source, tmp_path, recipe):
    plain = fit(recipe, "--trainer.max_epochs", 4)
    speakers = results(plain)["protocol"]["speakers"]
    assert speakers["validation"] and not set(speakers["validation"]) & {*speakers["train"], *speakers["test"]}
    copy = shuffled_copy(source, tmp_path, lambda row: f"source/{row['speaker']}" in speakers["test"])
    shuffled = fit(recipe, "--trainer.max_epochs", 4, "--data.train", copy, name="shuffled")
    assert_same_weights(plain, shuffled)
    assert probabilities(plain / "predictions.csv") == probabilities(shuffled / "predictions.csv")
    assert results(plain)["log_loss"] != results(shuffled)["log_loss"]


def test_the_order_of_rows_changes_nothing(fit, source, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in reversed(read_rows(source))]
    backwards = fit("wav2vec_finetune", "--data.train", write_rows(tmp_path / source.name, rows), name="backwards")
    assert_same_weights(fit("wav2vec_finetune"), backwards)


def test_classes_default_to_the_shared_ones(fit, tmp_path):
    other = tone_corpus(tmp_path / "other", 2, seed=5, pitches={"Anger": 900, "sadness": 200, "bored": 400})
    found = results(fit("probe", "--data.test", other))
    assert (found["protocol"]["labels"], found["count"]) == (["angry", "sad"], 8)
    assert found["protocol"]["statistics"] == {"other": "pooled"}


def test_an_encoder_tuned_on_the_test_speakers_is_refused(fit):
    tuned = fit("wav2vec_finetune", name="tuned")
    assert results(fit("probe", "--model.encoder.checkpoint", tuned))["uar"] == 1
    error = fit("probe", "--model.encoder.checkpoint", tuned, "--data.fold", 1, name="leaky", code=2)
    assert f"the training data of {tuned}" in error


def test_calibration_changes_confidence_and_no_prediction(fit):
    calibrated, raw = fit("probe"), fit("probe", "--model.calibrate", "false", name="raw")
    assert results(calibrated)["confusion"] == results(raw)["confusion"]
    assert results(calibrated)["calibration_error"] < results(raw)["calibration_error"] - 0.05


def test_speaker_normalisation_is_a_protocol_of_its_own(fit, cli, tmp_path):
    manifest = tone_corpus(tmp_path / "many", takes=3)
    run = fit("probe", "--data.train", manifest, "--model.standardise_per_speaker", "true")
    assert "SPEAKER-NORMALISED" in (run / "report.html").read_text()
    assert "SPEAKER-NORMALISED" in cli("compare", fit("probe", "--data.train", manifest, name="plain"), run).out
    rows = read_rows(run / "predictions.csv")
    own = probabilities([row for row in rows if row["speaker"] == rows[0]["speaker"]])
    assert "adapt to that speaker" in cli("predict", run, *own, code=2).err
    cli("predict", run, *own, "--precision", 32, "--output", "scores.csv", "--adapt", *own)
    assert probabilities(tmp_path / "scores.csv") == {file: pytest.approx(row, abs=1e-4) for file, row in own.items()}
    assert "takes 8 clips of each" in fit("probe", "--model.standardise_per_speaker", "true", name="few", code=2)


def with_speakers(manifest, name, speaker):
    rows = [row | {"speaker": speaker(int(row["speaker"][-1]))} for row in read_rows(manifest)]
    return write_rows(manifest.parent / name, rows)


def test_equal_ids_in_two_corpora(fit, cli, tmp_path):
    first = with_speakers(tone_corpus(tmp_path / "a"), "labels.csv", "{:02}".format)
    second = with_speakers(tone_corpus(tmp_path / "b", 3, seed=1), "labels.csv", "{:02}".format)
    for fold in range(5):
        speakers = results(fit("probe", "--data.train", first, second, "--data.fold", fold, name=str(fold)))
        ids = [{name[-2:] for name in own} for own in speakers["protocol"]["speakers"].values()]
        assert sum(map(len, ids)) == 6

    run = fit("probe", "--data.train", first, "--data.test_speakers", "05")
    assert "Test speakers 00, 01, 02 have the ids" in cli("test", run, "--data.test", second, "--output_dir", "out").out
    assert "have the ids of training speakers" in (tmp_path / "out/report.html").read_text()
    assert results(tmp_path / "out")["protocol"]["speakers"]["test"][0] == "b/labels/00"
    assert "have the ids" not in cli("test", run, "--data.test", second, "--data.shared_speakers", "false").out
    assert "Leave --data.test out" in cli("test", run, "--data.test", first, code=2).err


def test_a_spreadsheet_that_drops_zeros_hides_no_leak(fit, tmp_path):
    train = with_speakers(tone_corpus(tmp_path / "train"), "labels.csv", "{:02}".format)
    test = with_speakers(tone_corpus(tmp_path / "test", 2, seed=1), "labels.csv", str)
    assert "are in both the test set" in fit("probe", "--data.train", train, "--data.test", test, code=2)
    both = with_speakers(tone_corpus(tmp_path / "both", 3), "labels.csv", lambda number: "0" * number + "3")
    assert results(fit("probe", "--data.train", both))["count"] == 6


def test_a_misspelt_label_is_no_class(fit, source, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in read_rows(source)]
    rows[0]["label"] = "Angyr"
    manifest = write_rows(tmp_path / "typo.csv", rows)
    assert "Did you mean 'angry'?" in fit("probe", "--data.train", manifest, code=2)
    assert results(fit("probe", "--data.train", manifest, "--data.labels", "angry,happy,sad"))["uar"] == 1


def test_scores_that_cover_less_than_they_seem_say_so(fit, target):
    report = (
        fit("wav2vec_dann", "--data.target", target.parent, "--trainer.fast_dev_run", "true") / "report.html"
    ).read_text()
    assert all(text in report for text in ("PARTIAL", "say nothing about it", "unless given --domain"))
