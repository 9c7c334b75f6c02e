import json
import re
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import torch

from ssl_ser import InputError, Recognizer
from ssl_ser.data.trimming import trim_silence
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.inference.export import graph
from ssl_ser.inference.export.checks import check_against_torch
from ssl_ser.inference.export.history import History
from ssl_ser.inference.export.tracing import Preparation
from ssl_ser.models.folder import load_model, save_model
from ssl_ser.models.heads import ClassHead, ValueHead
from ssl_ser.models.layer_pooling import JoinedLayers, WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Attentive, Mean, MeanAndDeviation
from tests.runs import ROOT, probabilities, results
from tests.tiny import reference_encoder, reference_whisper, save_encoder, tone

LABELS = ["怒り", "a|b\n# c", "<img src=x>[d](e)"]


def run(path, waves):
    session = onnxruntime.InferenceSession(path)
    found = session.run(None, {"waveform": np.array(waves, np.float32)})
    return dict(zip((own.name for own in session.get_outputs()), found, strict=True))


def test_a_run_is_exported_with_int8_and_a_card(cli, trained, tmp_path, monkeypatch):
    output, shipped = cli("export", trained, "--output", "out", "--int8"), tmp_path / "moved"
    (tmp_path / "out").rename(shipped)
    expected = probabilities(trained / "predictions.csv")
    exact, int8 = (
        np.concatenate([run(shipped / name, [soundfile.read(file)[0]])["probabilities"] for file in expected])
        for name in ("model.onnx", "model.int8.onnx")
    )
    np.testing.assert_allclose(exact, list(expected.values()), atol=1e-4)
    report = json.loads((shipped / "export.json").read_text())["checks"]["model.int8.onnx"]
    assert report["largest_difference"] == pytest.approx(np.abs(int8 - exact).max(), abs=1e-4)
    assert 0 < report["largest_difference"] < 0.05 and report["uar_fp32"] == pytest.approx(results(trained)["uar"])
    assert (report["clips"], report["same_prediction"]) == (len(expected), 1) and "same_prediction" in output.out
    weights = onnx.load(shipped / "model.int8.onnx").graph.initializer
    assert sum(own.data_type == onnx.TensorProto.INT8 for own in weights) == 6 * 3

    card = (shipped / "README.md").read_text()
    assert f"| target | {len(expected)} | {results(trained)['uar']:.3f} (" in card
    assert re.search(r"\| source \| train \| \d+ .* unknown \| unknown \|", card) and "Article 5(1)(f)" in card
    for file in shipped.iterdir():
        assert not any(str(place).encode() in file.read_bytes() for place in (ROOT, trained.parents[1]))
    monkeypatch.chdir(shipped)
    shutil.copy(next(iter(expected)), "a.wav")
    example = {}
    exec(re.search(r"```python(.*?)```", card, re.DOTALL)[1], example)
    np.testing.assert_allclose(example["outputs"]["probabilities"][0], exact[0], atol=1e-5)

    assert "replaces nothing" in cli("export", trained, "--output", shipped, code=2).err
    other = load_model(trained)
    other.standardiser.choose("source")
    with pytest.raises(InputError, match="differs from PyTorch"):
        check_against_torch(shipped / "model.onnx", other)


@pytest.mark.parametrize(
    ("family", "time_pooling", "layer_pooling", "trim"),
    [
        ("hubert", Mean, JoinedLayers, False),
        ("wavlm", Attentive, WeightedLayers, False),
        ("whisper", MeanAndDeviation, JoinedLayers, True),
    ],
)
def test_the_graph_gives_the_recognizers_scores(tmp_path, monkeypatch, family, time_pooling, layer_pooling, trim):
    if family == "whisper":
        reference = reference_whisper(encoder_layers=1)
    else:
        reference = reference_encoder(family, "large" if family == "hubert" else "base", num_hidden_layers=1)
    encoder = PretrainedEncoder(save_encoder(reference, tmp_path / "encoder", family == "hubert")).load()
    heads = [ValueHead("mean", 1, 7), ClassHead("label", LABELS), ClassHead("embedding", ["f", "m"])]
    model = EmotionModel(encoder, time_pooling(), layer_pooling(), heads, trim_silence=trim).requires_grad_(False)
    for tensor in (model.standardiser.mean, model.standardiser.variance, *model.time_pooling.parameters()):
        tensor.uniform_(0.05, 0.5)
    model.emotion_head.temperature.fill_(0.4)
    save_model(model, tmp_path / "model", {})
    recognizer, random = Recognizer.load(tmp_path / "model", precision="32"), np.random.default_rng(0)
    monkeypatch.setattr(graph, "_MOST_INLINE_BYTES", 0)  # as for a model of over 2 GiB
    assert recognizer.export(tmp_path / "out", int8=family == "whisper")["labels"] == LABELS
    assert len({path.stat().st_mode for path in (tmp_path / "out").iterdir()}) == 1
    onnx.checker.check_model(tmp_path / "out/model.onnx")
    for length, size in ((400, 2), (3279, 5), (16001, 2), (200_000, 5)):
        waves = [np.pad(tone(300 * n, 13, random), (length * n // 8, 0))[:length] + n / 50 for n in range(1, size + 1)]
        found = run(tmp_path / "out/model.onnx", waves)
        expected = recognizer.predict(waves, 16000, embed=True, detect_speech=False)
        for row, own in enumerate(expected):
            assert found["probabilities"][row] == pytest.approx(list(own.probabilities.values()), abs=1e-3)
            assert found["mean"][row] == pytest.approx(own.targets["mean"], abs=1e-3) and 1 <= found["mean"][row] <= 7
            assert "fm"[found["embedding_prediction"][row].argmax()] == own.targets["embedding"]
            np.testing.assert_allclose(found["embedding"][row], own.embedding, atol=2e-3)
    for wave in (np.zeros(1), np.zeros(9000)):
        assert np.isfinite(run(tmp_path / "out/model.onnx", [wave])["probabilities"]).all()
    card = (tmp_path / "out/README.md").read_text(encoding="utf-8")
    assert r"怒り, a\|b \# c, &lt;img src=x&gt;\[d\](e) |" in card and card.count("Unknown: ") == 2
    assert "clipped to the range 1 to 7" in card and ("synthetic sound" in card) == (family == "whisper")


@pytest.mark.parametrize("seed", range(20))
def test_the_graphs_trimming_is_the_models(seed):
    random = np.random.default_rng(seed)
    gains = np.repeat(10 ** np.cumsum(random.normal(0, 0.4, random.integers(2, 12 * (1 + seed % 3) ** 2))), 333)
    wave = (gains / gains.max() * random.normal(size=len(gains))).astype(np.float32)
    assert np.array_equal(Preparation(trim=True)(torch.from_numpy(wave)), trim_silence(wave))


def test_a_known_corpus_brings_its_licence():
    clip = {"role": "train", "corpus": "ravdess", "speaker": "01", "samples": 480_000, "targets": {"language": "en"}}
    known, namesake = History(clips=[clip | {"origin": "ravdess"}] * 2 + [clip | {"origin": "x/ravdess.csv"}]).parts()
    assert known[2:6] == (2, 1.0, 1, ["en"]) and "CC BY-NC-SA" in known.licence and namesake.licence is None


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--output", "a.onnx"), "a folder"), (("--check", "a.wav"), "--int8"), (("--check", "a.wav", "--int8"), "empty")],
)
def test_bad_options_leave_nothing(cli, trained, tmp_path, options, message):
    (tmp_path / "a.wav").touch()
    assert message in cli("export", trained, "--output", "out", *options, code=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]
