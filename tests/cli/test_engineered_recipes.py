"""The recipes with engineered features, through the command line."""

import json

import pytest
import soundfile
import torch

from ssl_ser import Recognizer
from ssl_ser.tasks.ensembling import ensemble
from tests.runs import Trace, assert_same_weights, fit_command, probabilities, results, weights, with_callback
from tests.tiny import read_rows, tone_corpus

SMALL = ("--model.encoder.units=12", "--model.encoder.size=7", "--model.encoder.patches=500")
BRIEF = (*SMALL, "--model.encoder.learner.steps=20", "--model.encoder.layers=2")
EQUALISE = "--model.layer_pooling.equalise=true"
ALL_STEPS = (EQUALISE, "--model.layer_pooling.select=30", "--model.layer_pooling.components=5")
RECIPES = {
    "patch_raw": (),
    "patch_kmeans": SMALL,
    "patch_sae": BRIEF,
    "patch_rbm": BRIEF,
    "prosody_svm": ALL_STEPS,
    "egemaps_svm": (),
}


@pytest.fixture
def manifest(tmp_path):
    """Nine clips of each speaker, which is enough to equalise."""
    return tone_corpus(tmp_path / "tones", speakers=4, takes=3)


@pytest.fixture
def run(cli, manifest, tmp_path):
    def start(recipe, *options, name="run", code=0):
        output = cli(*fit_command(recipe, None, manifest, tmp_path / name), *options, code=code)
        return output.err if code else tmp_path / name

    return start


def assert_agrees(scores, folder):
    expected = probabilities(folder / "predictions.csv")
    assert probabilities(scores) == {file: pytest.approx(row, abs=1e-5) for file, row in expected.items()}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_learns_and_its_model_folder_gives_the_same_scores(run, cli, recipe):
    folder = run(recipe, *RECIPES[recipe])
    assert results(folder)["uar"] > 0.8 and not results(folder)["protocol"]["per_speaker"]
    assert (folder / "bases.png").exists() == (SMALL[0] in RECIPES[recipe])
    cli("predict", folder / "model", *probabilities(folder / "predictions.csv"), "--output", folder / "scores.csv")
    assert_agrees(folder / "scores.csv", folder)


def test_nothing_is_fitted_on_test_audio(run):
    first = run("patch_kmeans", *SMALL, *ALL_STEPS)
    for row in read_rows(first / "predictions.csv"):
        wave, rate = soundfile.read(row["file"])
        soundfile.write(row["file"], wave[::-1] / 3, rate)
    second = run("patch_kmeans", *SMALL, *ALL_STEPS, name="second")
    assert probabilities(first / "predictions.csv") != probabilities(second / "predictions.csv")
    assert_same_weights(first, second)
    plain = run("patch_kmeans", *SMALL, *ALL_STEPS[1:], name="plain")
    assert not torch.allclose(*(weights(own)["heads.0.linear.weight"] for own in (second, plain)))


def test_equalising_test_speakers_is_marked_and_can_be_repeated(run, cli):
    folder = run("patch_raw", EQUALISE, "--model.standardise_per_speaker=true")
    assert "SPEAKER-NORMALISED" in (folder / "report.html").read_text()
    cli("test", folder, "--output_dir", folder / "again")
    assert_agrees(folder / "again/predictions.csv", folder)
    files = probabilities(folder / "predictions.csv")  # of one speaker
    cli("predict", folder, *files, "--output", folder / "scores.csv", "--adapt", *files)
    assert_agrees(folder / "scores.csv", folder)


def test_a_trained_head_on_fitted_features_resumes_exactly(run, tmp_path):
    objective = json.dumps({"class_path": "ssl_ser.objectives.Emotion"})
    options = (*SMALL, *ALL_STEPS, f"--model.objectives.emotion={objective}", "--checkpoints.every_steps=1")
    whole = run("patch_kmeans", *options, name="whole")
    run("patch_kmeans", *options, *with_callback(Trace, path=str(tmp_path / "trace"), stop_at=2), code=2)
    assert_same_weights(whole, run("patch_kmeans", *options))


def test_equalising_that_could_do_nothing_is_refused(run):
    assert "none has so many" in run("patch_raw", EQUALISE, "--data.labels=angry,sad", code=2)


def test_a_fragment_is_too_short_alone_and_in_an_ensemble(run, manifest, encoders, tmp_path):
    probe = run("probe", "--model.encoder.checkpoint", encoders["wav2vec2"], name="probe")
    ensemble([probe, svm := run("prosody_svm")], tmp_path / "both")
    wave, rate = soundfile.read(manifest.parent / "0_0_0.wav", dtype="float32")
    for model, status in ((probe, "ok"), (svm, "too_short"), (tmp_path / "both", "too_short")):
        found = Recognizer.load(model).predict([wave[:3999], wave[:4000]], sample_rate=rate, detect_speech=False)
        assert [own.status for own in found] == [status, "ok"]


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("patch_kmeans", ["--model.encoder.tuned_layers", 2], "as --model.encoder, but of PretrainedEncoder."),
        ("patch_kmeans", ["--model.encoder.learner.steps=2"], "but of SparseAutoencoder, SparseRbm."),
        ("acnn", ["--model.layer_pooling.components=2"], "but of FittedFeatures."),
        ("patch_kmeans", ["--model.encoder.learner", "pca"], "Choose from KMeans, SparseAutoencoder, SparseRbm,"),
        ("acnn", ["--model.time_pooling=Max"], "--model.time_pooling has no class 'Max'"),
        ("acnn", ["--model.encoder.help"], "takes a class: AttentiveCNN, ConvolutionalBLSTM, Egemaps, Patches,"),
        ("acnn", ["--trainer.precision=int8"], "int8 is for `predict`"),
    ],
)
def test_a_mistake_in_a_part_gets_one_line(run, recipe, options, message):
    (line,) = run(recipe, *options, code=2).splitlines()
    assert message in line


def test_fitted_features_refuse_vectors_that_training_changes(run):
    assert "fitted once" in run("patch_raw", EQUALISE, "--model.time_pooling=Attentive", code=2)
