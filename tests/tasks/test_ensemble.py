"""An ensemble is checked against the mean of what its members say, each loaded on its own."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch

from ssl_ser import Recognizer
from ssl_ser.cli.main import main
from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.tasks.ensembling import ensemble
from tests.runs import fit_command, probabilities, results, weights
from tests.tiny import read_rows, tone, tone_corpus, waves, write_rows

CLASSES = ["angry", "happy", "sad"]
RATED = ("--model.objectives.arousal", "{class_path: Dimension, init_args: {column: arousal}}")
EXACT = {"precision": "32", "device": "cpu"}


@pytest.fixture(scope="module")
def runs(encoders, source, target, tmp_path_factory):
    """The first three share a test split. The first two share an encoder, of which one has only the lowest layers."""
    folder = tmp_path_factory.mktemp("members")
    recipes = {
        "shallow": ("wav2vec_frozen", "wav2vec2", "--model.encoder.num_layers=2", *RATED),
        "probe": ("probe", "wav2vec2", "--data.labels=sad,angry,happy"),
        "trimmed": (
            *("wav2vec_multitask", "whisper", "--model.trim_silence=true", "--model.time_pooling=Attentive"),
            "--model.objectives.arousal.low=-1",
        ),
        "other_fold": ("probe", "wav2vec2", "--data.fold=1"),
        "adapted": ("probe", "hubert", f"--data.target={target}"),
    }
    for name, (recipe, family, *options) in recipes.items():
        assert main([*fit_command(recipe, encoders[family], source, folder / name), *options]) == 0
    return folder


@pytest.fixture(scope="module")
def trio(runs):
    members = [runs / name for name in ("shallow", "probe", "trimmed")]
    ensemble(members, runs / "trio")
    return runs / "trio", members


@pytest.fixture(scope="module")
def clips():
    """With silence at both ends, so that trimming matters."""
    random = np.random.default_rng(0)
    return [np.pad(tone(pitch, 0.4, random), 6000).astype(np.float32) for pitch in range(200, 2900, 300)]


def scores(run, clips, domain=None, adapt=False):
    recognizer = Recognizer.load(run, domain, **EXACT)
    if adapt:
        recognizer.adapt(clips, 16000, detect_speech=False)
    found = recognizer.predict(clips, 16000, detect_speech=False)
    return np.array([[own.probabilities[name] for name in CLASSES] for own in found])


def table(folder):
    return np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in read_rows(folder / "predictions.csv")])


@pytest.mark.parametrize("adapt", [False, True])
def test_it_averages_calibrated_probabilities(trio, clips, adapt):
    joined, members = trio
    each = [scores(member, clips, adapt=adapt) for member in members]
    assert abs(each[0] - each[1]).max() > 0.05 and all(weights(own)["heads.0.temperature"] != 1 for own in members)
    np.testing.assert_allclose(scores(joined, clips, adapt=adapt), np.mean(each, 0), atol=1e-5)


def test_a_member_without_a_domain_keeps_its_default(runs, clips, tmp_path):
    ensemble([runs / "probe", runs / "adapted"], tmp_path)
    for domain, theirs in ((None, (None, None)), ("source", ("source", "source")), ("pooled", (None, "pooled"))):
        expected = (scores(runs / "probe", clips, theirs[0]) + scores(runs / "adapted", clips, theirs[1])) / 2
        np.testing.assert_allclose(scores(tmp_path, clips, domain), expected, atol=1e-5)
    assert abs(scores(tmp_path, clips) - expected).max() > 1e-3


def test_a_shared_encoder_is_stored_once_and_runs_once(trio, clips, monkeypatch):
    joined, (_, probe, trimmed) = trio

    def size(run, prefix):
        return sum(own.numel() for name, own in weights(run).items() if name.startswith(prefix))

    assert size(joined, "encoder.encoders.") == size(probe, "encoder.") + size(trimmed, "encoder.")
    heard, stem = [], SpeechEncoder.stem
    monkeypatch.setattr(SpeechEncoder, "stem", lambda self, audio: heard.append(audio.lengths) or stem(self, audio))
    scores(joined, clips[:1])
    assert len(heard) == 2 and heard[1][0] < heard[0][0] == len(clips[0])


def test_a_clip_does_not_depend_on_its_batch(trio):
    model, batch = Recognizer.load(trio[0], **EXACT).model, [*waves(400, 9000, 5000), torch.zeros(8000)]
    together = model.head_of["label"](model.embed(model.pool(PackedBatch.of(batch)))).exp()
    alone = [model.head_of["label"](model.embed(model.pool(PackedBatch.of([wave])))).exp() for wave in batch]
    torch.testing.assert_close(together, torch.cat(alone), atol=1e-4, rtol=0)


def test_the_commands_take_a_moved_ensemble_whose_members_are_gone(cli, runs, tmp_path):
    members = [shutil.copytree(runs / name, tmp_path / name) for name in ("shallow", "trimmed")]
    output = cli("ensemble", *members, "--output", "joined")
    assert "Leaving out sex" in output.err and output.out.rstrip().endswith("joined/model")
    np.testing.assert_allclose(table(tmp_path / "joined"), np.mean(list(map(table, members)), 0), atol=1e-12)
    assert "joined" in cli("compare", members[0], "joined", "--metrics", "uar,arousal/ccc").out
    for member in members:
        shutil.rmtree(member)
    moved = (tmp_path / "joined").rename(tmp_path / "moved")
    rows = read_rows(moved / "predictions.csv")
    files, exact = [row["file"] for row in rows], ("--precision", 32, "--no_speech_detection")

    cli("predict", moved, *files, "--output", "scores.csv", *exact)
    scored = probabilities(tmp_path / "scores.csv")
    np.testing.assert_allclose([scored[file] for file in files], table(moved), atol=1e-5)
    rated = {row["file"]: float(row["arousal"]) for row in read_rows(tmp_path / "scores.csv")}
    assert rated == pytest.approx({row["file"]: float(row["arousal_prediction"]) for row in rows}, abs=1e-4)
    cli("test", moved, "--output_dir", "again", "--trainer.precision", 32)
    np.testing.assert_allclose(table(tmp_path / "again"), table(moved), atol=1e-5)
    assert results(tmp_path / "again")["protocol"]["statistics"] == results(moved)["protocol"]["statistics"]
    cli("embed", moved, files[0], "--output", "vectors.npz", *exact)
    assert np.load(tmp_path / "vectors.npz")["embedding"].shape == (1, 2 * 256)
    assert "members one by one" in cli("export", moved, code=2).err


def test_speakers_that_any_member_heard_are_refused(cli, runs, source, tmp_path):
    output = cli("ensemble", runs / "probe", runs / "other_fold", "--output", "joined")
    assert "no scores" in output.err and not (tmp_path / "joined/predictions.csv").exists()
    assert "--data.test" in cli("test", "joined", code=2).err
    manifest = tone_corpus(tmp_path / "fresh", speakers=1, seed=9)
    for member in ("probe", "other_fold"):  # each one's test speakers are training speakers of the other
        speaker = read_rows(runs / member / "predictions.csv")[0]["speaker"]
        rows = [row | {"path": manifest.parent / row["path"], "speaker": speaker} for row in read_rows(manifest)]
        options = ("--data.test", write_rows(tmp_path / "new.csv", rows), "--data.shared_speakers", "true")
        cli("test", runs / member, *options, "--output_dir", member)
        assert f"{speaker} are in both" in cli("test", "joined", *options, code=2).err
    cli("test", "joined", "--data.test", manifest, "--output_dir", "fresh_scores")
    assert results(tmp_path / "fresh_scores")["protocol"]["overlap_checked"]


def test_an_ensemble_can_be_a_member(trio, runs, clips, tmp_path):
    ensemble([trio[0], runs / "adapted"], tmp_path)
    expected = (scores(trio[0], clips) + scores(runs / "adapted", clips)) / 2
    np.testing.assert_allclose(scores(tmp_path, clips), expected, atol=1e-5)


def test_cross_validations_give_scores_and_with_kept_models_a_model_for_each_fold(cli, encoders, source, tmp_path):
    for name, family, seeds in (("a", "wav2vec2", "0"), ("b", "hubert", "5")):
        command = fit_command("probe", encoders[family], source, name)[1:]
        cli("crossval", *command, "--data.folds", 2, "--seeds", seeds, "--keep_models")
    cli("ensemble", "a", "b", "--output", "kept")
    np.testing.assert_allclose(table(tmp_path / "kept"), (table(tmp_path / "a") + table(tmp_path / "b")) / 2)
    assert "validation" in results(tmp_path / "kept") and (tmp_path / "kept/report.html").is_file()
    last = read_rows(tmp_path / "kept/predictions.csv")[-1]
    found = scores(tmp_path / "kept/folds/fold1-seed0", [soundfile.read(last["file"], dtype="float32")[0]])
    np.testing.assert_allclose(found[0], table(tmp_path / "kept")[-1], atol=1e-5)

    shutil.rmtree(tmp_path / "b/folds")
    outcome = json.loads((tmp_path / "b/outcome.json").read_text())
    for part in ("test", "validation"):  # a second seed, with the same predictions
        outcome[part] += [[*row[:3], 6, *row[4:]] for row in outcome[part]]
    outcome["protocol"]["heard_in_pretraining"] = True
    (tmp_path / "b/outcome.json").write_text(json.dumps(outcome))
    output = cli("ensemble", "a", "b", "--output", "scores")
    assert "but no model" in output.err and "HEARD" in output.out and not (tmp_path / "scores/folds").exists()
    assert results(tmp_path / "scores")["uar_by_seed"] == dict.fromkeys("56", results(tmp_path / "kept")["uar"])
    cli("compare", "a", "scores")
    assert "holds no trained model" in cli("predict", "scores", last["file"], code=2).err


def test_bad_members_get_one_message_and_leave_nothing(cli, fit, runs, tmp_path):
    fewer, bare = fit("probe", "--data.labels", "angry,sad"), shutil.copytree(runs / "other_fold", tmp_path / "bare")
    shutil.rmtree(bare / "model")
    for other, message in (
        ([], "two runs or more"),
        ([fewer], "classes differ"),
        ([runs / "shallow/model"], "not a finished run"),
        ([bare], "test splits differ"),
    ):
        assert message in cli("ensemble", runs / "probe", *other, "--output", "joined", code=2).err
        assert not (tmp_path / "joined").exists()
    assert "replaces nothing" in cli("ensemble", runs / "probe", runs / "shallow", "--output", fewer, code=2).err
