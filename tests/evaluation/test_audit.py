import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ssl_ser.data.datamodule import EmotionData
from ssl_ser.evaluation.audit import CONDITIONS, Auditor
from ssl_ser.evaluation.leakage import leakage
from ssl_ser.tasks.testing import load_for_testing
from tests.runs import results
from tests.tiny import clip


@pytest.fixture
def degrade(trained):
    task, _ = load_for_testing(trained, data := EmotionData(), None)
    auditor, clips = Auditor(task.model, task.domains, data.store), data.splits.test

    def run(condition, waves=None):
        return auditor.degrade(condition, clips[: len(waves or clips)], waves or [own.read() for own in clips])

    run.model, run.clips = task.model, clips
    return run


def decibels(a, b):
    return 10 * np.log10(np.mean(np.square(a)) / np.mean(np.square(b)))


def test_conditions_are_what_their_names_say(degrade):
    wave = np.random.default_rng(0).normal(0, 0.01, 32000).astype(np.float32)
    heard = {name: degrade(name, [wave]).samples.numpy() for name in CONDITIONS}
    for name, level in {"noise_20db": 20, "noise_5db": 5, "random_sign": 40, "fgsm": 40}.items():
        assert decibels(wave, heard[name] - wave) == pytest.approx(level, abs=0.2)
    assert [round(decibels(heard[name], wave)) for name in ("gain_down", "gain_up")] == [-20, 20]
    spectrum = np.abs(np.fft.rfft(heard["telephone"] * np.hanning(32000)))
    assert decibels(spectrum[1000:6000], np.append(spectrum[:300], spectrum[9000:])) > 30
    tail = degrade("reverberation", [np.eye(1, 16000, dtype=np.float32)[0]]).samples.numpy()
    assert decibels(tail[1:801], tail[4801:5601]) == pytest.approx(30, abs=2)


def test_fgsm_raises_the_loss_far_more_than_noise_as_loud(degrade):
    model = degrade.model
    labels = torch.tensor([model.labels.index(own.label) for own in degrade.clips])
    clean, noisy, aimed = (
        F.cross_entropy(model.head_of["label"](model.embed(model.pool(degrade(name)))), labels).item()
        for name in ("gain_down", "random_sign", "fgsm")  # this encoder normalises the gain away
    )
    assert aimed - clean > 5 * abs(noisy - clean)


@pytest.mark.parametrize("holds", ["nothing", "speaker", "sex"])
def test_the_probes_find_what_was_put_in(holds):
    random, who = np.random.default_rng(0), np.arange(400) % 40
    clips = [clip(str(i), str(own), targets={"sex": "fm"[own % 2]}) for i, own in enumerate(who)]
    signal = {"nothing": 0, "speaker": random.normal(size=(40, 30))[who], "sex": random.normal(size=(2, 30))[who % 2]}
    found = leakage(clips, random.normal(size=(400, 30)) + 3 * signal[holds])
    assert (found["speaker_probe"]["uar"] > 0.9) == (found["speaker_verification"]["eer"] < 0.1) == (holds == "speaker")
    assert (found["sex_probe"]["uar"] > 0.75) == (holds == "sex")


def test_the_command(cli, trained, tmp_path):
    output = cli("audit", trained, "--by", "sex,Speaker", "--max_clips", 9, "--output_dir", "out").out
    found = json.loads((tmp_path / "out/audit.json").read_text())
    assert found["overall"]["confusion"] == results(trained)["confusion"]
    assert {name: own["count"] for name, own in found["groups"]["sex"].items()} == {"f": 6, "m": 6}
    assert list(found["conditions"]) == ["clean", *CONDITIONS] and found["conditions"]["fgsm"]["count"] == 9
    assert found["conditions"]["gain_down"]["changed_predictions"] == 0
    assert "sex = f" in output and "speaker verification" in output
    assert "--by must name columns" in cli("audit", trained, "--by", "age", code=2).err
    assert "already holds an audit" in cli("audit", trained, "--output_dir", "out", code=2).err
