import csv
import json
import shutil
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
from safetensors.torch import load_file, save_file

from ssl_ser import InputError, Recognizer
from tests.runs import probabilities, process
from tests.tiny import FAMILIES, LAYOUTS, read_rows, reference_encoder, save_encoder, tone


def values(prediction):
    return list(prediction.probabilities.values())


@pytest.fixture
def recognizer(trained):
    return Recognizer.load(trained, precision="32")


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained / "model", tmp_path / "copy")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_moved_folder_reproduces_the_test_probabilities(fit, tmp_path, family, layout):
    encoder = save_encoder(reference_encoder(family, layout), tmp_path / "encoder", normalise=layout == "large")
    recipe, pooling = {
        "wav2vec2": ("wav2vec_multitask", "MeanAndDeviation"),
        "hubert": ("hubert_finetune", "Attentive"),
        "wavlm": ("wavlm_lora", "Mean"),
    }[family]
    options = ("--model.encoder.checkpoint", encoder, "--model.encoder.num_layers", 2, "--model.time_pooling", pooling)
    run = fit(recipe, *options)
    expected = probabilities(run / "predictions.csv")
    moved = (run / "model").rename(tmp_path / "moved")
    for folder in (run, encoder):
        shutil.rmtree(folder)
    for seed in (1, 2):
        torch.manual_seed(seed)
        found = Recognizer.load(moved, precision="32").predict(list(expected))
        np.testing.assert_allclose([values(own) for own in found], list(expected.values()), atol=1e-5, rtol=0)


def test_whisper_tunes_and_ships_with_its_trimming(fit, encoders):
    run = fit("wavlm_finetune", "--model.encoder.checkpoint", encoders["whisper"], "--model.trim_silence", "true")
    recognizer, (file, expected) = (
        Recognizer.load(run, precision="32"),
        probabilities(run / "predictions.csv").popitem(),
    )
    assert values(recognizer.predict(file)) == pytest.approx(expected, abs=1e-5)
    short, long = (recognizer.predict(np.pad(soundfile.read(file)[0], 3200 * n), 16000) for n in (1, 9))
    assert values(short) == values(long)


def test_scoring_is_offline_and_imports_no_training_library(copy, trained, tmp_path):
    file, expected = next(iter(probabilities(trained / "predictions.csv").items()))
    script = (
        "import sys, json; from ssl_ser import Recognizer;"
        "found = Recognizer.load(sys.argv[1], precision='32').predict(sys.argv[2]).probabilities;"
        "heavy = {'lightning', 'wandb', 'transformers', 'huggingface_hub', 'torch._dynamo'} & set(sys.modules);"
        "print(json.dumps([list(found.values()), list(heavy)]))"
    )
    empty = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "SSL_SER_CACHE": str(tmp_path / "cache")}
    found, heavy = json.loads(process("-c", script, copy, file, program=sys.executable, **empty).stdout)
    assert found == pytest.approx(expected, abs=1e-5) and not heavy


def test_a_head_that_did_not_load_is_refused(copy):
    tensors = {name: own.clone() for name, own in load_file(copy / "model.safetensors").items() if "heads" not in name}
    save_file(tensors, copy / "model.safetensors")
    with pytest.raises(InputError, match=r"heads.0.linear.weight"):
        Recognizer.load(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade ssl-ser"), ({"time_pooling": {"class": "os.system"}}, "damaged")],
)
def test_a_folder_may_not_name_other_formats_or_classes(copy, change, message):
    (copy / "model.json").write_text(json.dumps(json.loads((copy / "model.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        Recognizer.load(copy)


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def test_no_code_runs_from_a_model(cli, copy, target, tmp_path):
    (copy / "model.safetensors").unlink()
    for name in ("model.safetensors", "pytorch_model.bin"):
        torch.save({"weight": Planted()}, copy / name)
    for command in (("predict", copy, target.parent), ("export", copy)):
        assert "more than plain tensors" in cli(*command, code=2).err
    assert not (tmp_path / "ran").exists()


def test_files_arrays_and_lists_agree(recognizer, target):
    file = target.parent / "0_0_0.wav"
    wave, expected = soundfile.read(file)[0], recognizer.predict(file)
    assert expected.label == "angry" and list(expected.probabilities) == recognizer.labels
    for found in recognizer.predict([str(file), wave, torch.tensor(wave), np.stack([wave] * 2)], sample_rate=16000):
        assert values(found) == pytest.approx(values(expected), abs=1e-5)
    assert recognizer.predict(soxr.resample(wave, 16000, 48000), sample_rate=48000).label == "angry"
    assert recognizer.predict([]) == []
    with pytest.raises(InputError, match="sample rate"):
        recognizer.predict(wave)


def test_what_cannot_be_scored_gets_a_status_and_no_emotion(recognizer):
    clips = [np.random.default_rng(0).uniform(-1, 1, length) for length in (0, 1, 399, 400, 3279)] + [np.zeros(8000)]
    found = recognizer.predict(clips, sample_rate=16000)
    assert [own.status for own in found] == ["too_short"] * 3 + ["ok"] * 2 + ["no_speech"]
    assert [round(sum(values(own)), 6) for own in found] == [0, 0, 0, 1, 1, 0]


def test_a_long_recording_is_covered_by_windows(recognizer):
    wave = tone(240, 70, np.random.default_rng(0))
    windows = recognizer.predict_windows(wave, 16000)
    assert [own.start for own in windows] + [70] == [0] + [own.end for own in windows]
    assert all(2.5 < own.end - own.start <= 8 and own.prediction.label == "sad" for own in windows)
    for long in (wave, wave[: 30 * 16000 + 1], 0 * wave):
        with pytest.raises(InputError, match="predict_windows"):
            recognizer.predict(long, 16000)
    assert len(recognizer.predict_windows(wave[: 30 * 16000], 16000)) == 1


def test_adapting_on_the_targets_audio_gives_the_targets_statistics(trained, recognizer, target):
    clips = [json.loads(line) for line in (trained / "splits.jsonl").read_text().splitlines()]
    other, file = Recognizer.load(trained, domain="source", precision="32"), target.parent / "0_1_0.wav"
    expected = pytest.approx(values(recognizer.predict(file)), abs=1e-5)
    assert values(other.predict(file)) != expected
    assert (
        values(other.adapt([clip["path"] for clip in clips if clip["role"] == "unlabelled"]).predict(file)) == expected
    )
    with pytest.raises(InputError, match="at least 8 clips"):
        other.adapt([file])


def test_the_command_scores_the_rest_when_a_file_fails(cli, trained, recognizer, target, tmp_path):
    (tmp_path / "calls").mkdir()
    (tmp_path / "calls/broken.wav").write_text("no")
    shutil.copy(target.parent / "0_2_0.wav", tmp_path / "=1+1.wav")
    output = cli("predict", trained, "calls", "=1+1.wav", "--output", "out/scores.csv", "--precision", 32, code=1)
    broken, good = read_rows(tmp_path / "out/scores.csv")
    assert list(good) == ["file", "channel", "start", "end", "status", "prediction", "p_angry", "p_happy", "p_sad"]
    assert (broken["status"], broken["prediction"], good["status"], good["file"]) == ("error", "", "ok", "'=1+1.wav")
    assert probabilities([good])[good["file"]] == pytest.approx(values(recognizer.predict("=1+1.wav")))
    assert "calls/broken.wav: damaged" in output.err
    assert list(csv.DictReader(cli("predict", trained, "=1+1.wav", "--precision", 32).out.splitlines())) == [good]


def test_the_command_overwrites_only_its_own_output(cli, trained, target, tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\n")
    assert "not an earlier output" in cli("predict", trained, target.parent, "--output", "labels.csv", code=2).err
    for _ in range(2):
        cli("predict", trained, target.parent, "--output", "scores.csv")
    assert len(read_rows(tmp_path / "scores.csv")) == 24
