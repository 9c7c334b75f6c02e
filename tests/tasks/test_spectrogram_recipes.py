"""The spectrogram networks' recipes and their benchmark, through the command line."""

import csv
import importlib
import io
import shutil
from itertools import product

import numpy as np
import pytest
import soundfile
import torch

from ssl_ser.cli.main import main
from ssl_ser.encoders.spectrogram import frozen
from tests.files import record, write
from tests.runs import ROOT, Trace, assert_same_weights, fit_command, probabilities, results, weights, with_callback
from tests.tiny import PITCHES, read_rows, tone

CONTROL = ("--model.encoder.autoencoder_steps", 3, "--model.encoder.autoencoder.units", 16)


@pytest.fixture
def fit(cli, source, tmp_path):
    def run(recipe, *options, name="run", code=0):
        output = cli(*fit_command(recipe, None, source, tmp_path / name), *options, code=code)
        return output.err if code else tmp_path / name

    return run


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    home = tmp_path_factory.mktemp("autoencoder")
    random = np.random.default_rng(0)
    (home / "audio").mkdir()
    for i in range(40):  # two notes, so that no one spectrum fits a clip
        notes = [tone(pitch, 0.4, random) for pitch in random.permutation(list(PITCHES.values()))[:2]]
        soundfile.write(home / f"audio/{i}.wav", np.concatenate(notes), 16000)
    command = fit_command("spectrogram_autoencoder", None, None, home / "run")
    command += [f"--data.unlabelled={home / 'audio'}", "--model.encoder.units=32"]
    command += ["--model.encoder.step_frames=10"]  # one period of the tones' rhythm
    assert (
        main([*command, "--data.batch_seconds=8", "--data.min_epoch_steps=40", "--model.optimisation.encoder_lr=1e-2"])
        == 0
    )
    return home / "run"


def autoencoder_of(run, prefix="encoder.autoencoder."):
    return {name.removeprefix(prefix): own for name, own in weights(run).items() if name.startswith(prefix)}


@pytest.mark.parametrize(
    "command",
    [
        ["acnn"],
        ["acnn_autoencoder", *CONTROL],
        ["cnn_blstm"],
        ["cnn_blstm", "--model.encoder.mfcc=true"],
        ["spectrogram_autoencoder", "--model.encoder.units=16"],
    ],
)
def test_a_recipe_learns_and_its_model_folder_repeats_the_predictions(fit, cli, command):
    run = fit(*command, "--trainer.max_epochs=6")
    expected = probabilities(run / "predictions.csv")
    found = probabilities(csv.DictReader(io.StringIO(cli("predict", run / "model", *expected).out)))
    assert results(run)["uar"] == 1
    np.testing.assert_allclose([found[name] for name in expected], list(expected.values()), atol=1e-5, rtol=0)


def test_the_autoencoder_writes_held_out_audio_better_than_its_mean_spectrum_would(pretrained):
    start, end = (results(pretrained)["protocol"]["held_out"][when]["reconstruction"] for when in ("start", "selected"))
    assert end["loss"] < end["steady_loss"] == start["steady_loss"] < start["loss"]


def test_a_pretrained_autoencoder_stays_frozen_and_the_head_uses_it(fit, pretrained):
    run = fit("acnn_autoencoder", "--model.encoder.checkpoint", pretrained)
    torch.testing.assert_close(autoencoder_of(run), autoencoder_of(pretrained, "encoder."), atol=0, rtol=0)
    assert weights(run)["heads.0.linear.weight"].shape == (3, 2 * 256)
    assert (weights(run)["standardiser.variance"][0, 0] > 0).tolist() == [True] * 64 + [False] * 192


def test_the_control_hears_only_each_folds_training_audio_and_once_for_all_seeds(cli, source, tmp_path, monkeypatch):
    heard, train = [], frozen._train
    monkeypatch.setattr(frozen, "_train", lambda *given: (heard.append(given[-1].clips), train(*given)))
    command = fit_command("acnn_autoencoder", None, source, tmp_path / "cv")[1:]
    cli("crossval", *command, *CONTROL, "--data.folds=2", "--seeds=0,1", "--trainer.max_epochs=1")
    assert len(heard) == 2
    for fold, clips in enumerate(heard):
        speakers = results(tmp_path / f"cv/folds/fold{fold}-seed0")["protocol"]["speakers"]
        assert {clip.person for clip in clips} == set(speakers["train"])


@pytest.mark.parametrize("command", [["acnn_autoencoder", *CONTROL], ["cnn_blstm"]])
def test_a_stopped_run_continues_to_the_same_weights_without_a_cache(fit, tmp_path, command):
    command = [*command, "--data.cache_gb=0", "--checkpoints.every_steps=1"]
    fit(*command, *with_callback(Trace, path=str(tmp_path / "trace"), stop_at=4), code=2)
    assert_same_weights(fit(*command), fit(*command, name="unbroken"))


def test_an_autoencoder_that_heard_the_test_audio_is_refused(fit, cli, source):
    cli(*fit_command("spectrogram_autoencoder", None, None, "heard"), "--data.unlabelled", source)
    assert "allow_heard_audio" in fit("acnn_autoencoder", "--model.encoder.checkpoint=heard", code=2)


def test_mistakes_are_named(fit, trained, encoders, pretrained, tmp_path):
    damaged = shutil.copytree(pretrained / "model", tmp_path / "damaged") / "model.json"
    damaged.write_text(damaged.read_text().replace('"units"', '"size"'))
    tiny = f"--model.encoder.checkpoint={encoders['wav2vec2']}"
    added = "--model.objectives.added={class_path: ssl_ser.objectives.%s}"
    joined = "--model.layer_pooling=JoinedLayers"
    for message, *command in (
        ("holds no model", "acnn_autoencoder", "--model.encoder.checkpoint=nowhere"),
        ("not an autoencoder", "acnn_autoencoder", f"--model.encoder.checkpoint={trained}"),
        ("is damaged", "acnn_autoencoder", f"--model.encoder.checkpoint={damaged.parent}"),
        ("stride must be 1 or more", "acnn", "--model.encoder.stride=0"),
        ("bins must be 1 to 128", "cnn_blstm", "--model.encoder.bins=500"),
        ("needs a RecurrentAutoencoder", "acnn", added % "pretext.reconstruction.Reconstruction"),
        (
            "cannot move",
            "wav2vec_finetune",
            tiny,
            "--model.encoder.tuned_layers=0",
            joined,
            added % "centre.CentreLoss",
        ),
    ):
        assert message in fit(*command, code=2)


def miniatures(home):
    """Noise in the layouts of the paper's four corpora. IEMOCAP has three sessions here."""
    evaluation = ""
    for session, sex, (turn, code) in product("123", "FM", enumerate(("ang", "hap", "neu", "sad"))):
        name = f"Ses0{session}F_impro0{turn}_{sex}000"
        record(home / "iemocap", f"sentences/wav/{name}.wav")
        write(home / f"iemocap/dialog/EmoEvaluation/{name}.txt", f"[1.0 - 3.5]\t{name}\t{code}\t[2, 2, 2]\n")
        name = f"IMPROV-S01{code[0].upper()}-{sex}0{session}-S-FM01"
        record(home / "improv", f"MSP-{name}.wav")
        evaluation += f"UTD-{name}.avi; {code[0].upper()}; A:3;\n"
    write(home / "improv/Evalution.txt", evaluation)
    (home / "ted/sph").mkdir(parents=True)
    for i in range(8):
        record(home / "libri", f"{i}/1/{i}-1-0000.flac", seconds=1)
        write(home / f"ted/stm/T{i}.stm", f"T{i} 1 T{i} 0 0.9 <o> words\nT{i} 1 T{i} 1 2 <o> words\n")
        wave = np.random.default_rng(i).uniform(-0.5, 0.5, 32000)
        soundfile.write(home / f"ted/sph/T{i}.sph", wave, 16000, "PCM_16", "BIG", "NIST")


def test_the_benchmark_runs_the_papers_five_conditions_within_and_across(cli, tmp_path, monkeypatch, capsys):
    miniatures(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("ssl_ser.evaluation.results.write_report", lambda *_: None)  # most of a tiny run's time
    options = "--test=msp-improv:improv --librispeech=libri --tedlium=ted --talks=5 --steps=2 --seeds=1 --folder=out"
    importlib.import_module("acnn").main(["iemocap:iemocap", *options.split(), "--trainer.max_epochs=1"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    conditions = ("none", "control", "small-tedlium", "librispeech", "full-tedlium")
    assert [tuple(row[:2]) for row in rows] == list(product(("iemocap", "iemocap-to-msp-improv"), conditions))
    assert len({row["path"] for row in read_rows(tmp_path / "out/small-tedlium.csv")}) == 5
    across = tmp_path / "out/iemocap-to-msp-improv"
    assert {row["corpus"] for row in read_rows(across / "full-tedlium/predictions.csv")} == {"msp-improv"}
    autoencoders = [autoencoder_of(across / name / "seed0") for name in conditions]
    assert not autoencoders[0] and len({own["layers.0.weight_ih_l0"].sum().item() for own in autoencoders[1:]}) == 4
    assert "+0.000" in cli("compare", across / "none", across / "control").out
