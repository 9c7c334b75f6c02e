import csv
import json

import numpy as np
import pytest
import soundfile
import torch
from lightning.pytorch import Callback
from safetensors.torch import load_file

from ssl_ser import Recognizer
from ssl_ser.data.audio import read_audio
from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.convolutions import Convolutions
from tests.runs import assert_same_weights, checkpoint, results, weights, with_callback
from tests.tiny import read_rows, write_rows


class CheckModes(Callback):
    def on_train_batch_start(self, trainer, task, *_):
        encoder = task.model.encoder
        assert task.model.layer_pooling.dropout.training
        assert [layer.dropout.training for layer in encoder.encoder.layers] == [False, True, True]
        assert not encoder.encoder.dropout.training


class Worsen(Callback):
    def on_validation_epoch_end(self, trainer, task):
        scores = {"val/uar": 1 / (1 + trainer.current_epoch), "val/log_loss": 0.0}
        task.on_validation_epoch_end = lambda: task.log_dict(scores)


class Poison(Callback):
    def __init__(self, first: int, last: int):
        self.steps = range(first, last + 1)

    def on_before_optimizer_step(self, trainer, task, optimizer):
        if trainer.global_step in self.steps:
            task.model.layer_pooling.logits.grad[0] = torch.nan


class OneClass(Callback):
    def on_validation_start(self, trainer, task):
        task.model.heads[0].linear.bias.data[0] = 1000


class RecordGradients(Callback):
    norms: list = []  # noqa: RUF012

    def on_train_batch_end(self, trainer, task, *_):
        gradients = [own.grad for own in task.parameters() if own.grad is not None]
        self.norms.append(float(torch.nn.utils.get_total_norm(gradients)))


def test_tuned_parts_train_and_frozen_ones_stay_bit_identical(fit, encoders):
    run = fit("wav2vec_finetune", *with_callback(CheckModes))
    before, after = load_file(f"{encoders['wav2vec2']}/model.safetensors"), weights(run)
    shared = [name for name in before if f"encoder.{name}" in after]
    changed = {name for name in shared if not torch.equal(before[name], after[f"encoder.{name}"])}
    assert len(shared) > 50 and changed == {name for name in shared if ".layers.1." in name or ".layers.2." in name}


def test_the_encoder_and_the_head_have_their_own_rates(fit, encoders):
    run = fit("wav2vec_finetune", "--model.optimisation.encoder_lr", 0)
    before, after = load_file(f"{encoders['wav2vec2']}/model.safetensors"), weights(run)
    name = "encoder.layers.2.attention.q_proj.weight"
    assert torch.equal(before[name], after[f"encoder.{name}"]) and after["layer_pooling.logits"].any()


def test_last_is_last_and_best_is_best(fit):
    run = fit("wav2vec_finetune", "--trainer.max_epochs", 9, "--checkpoints.patience", 3, *with_callback(Worsen))
    best, last = checkpoint(run / "best.ckpt"), checkpoint(run / "last.ckpt")
    assert (best["epoch"], last["epoch"], last["global_step"]) == (0, 3, 4 * best["global_step"])
    assert results(run)["protocol"]["selected_step"] == best["global_step"]
    assert torch.equal(weights(run)["heads.0.linear.weight"], best["state_dict"]["model.heads.0.linear.weight"])


def test_one_bad_step_is_skipped(fit):
    run = fit("wav2vec_finetune", *with_callback(Poison, first=2, last=2))
    assert all(tensor.isfinite().all() for tensor in weights(run).values())


def test_lasting_nan_stops_the_run_and_leaves_a_good_checkpoint(fit, tmp_path):
    error = fit("wav2vec_finetune", "--trainer.max_epochs", 9, *with_callback(Poison, first=4, last=99), code=2)
    assert "Training diverged" in error and "step 9 on the batch of" in error and ".wav" in error
    last = checkpoint(tmp_path / "run/last.ckpt")
    assert 0 < last["global_step"] <= 4 and all(tensor.isfinite().all() for tensor in last["state_dict"].values())
    assert not (tmp_path / "run/model").exists()


def test_predicting_one_class_is_warned_of(fit, monkeypatch):
    warnings = []
    monkeypatch.setattr("ssl_ser.tasks.monitors.log.warning", warnings.append)
    fit("wav2vec_finetune", *with_callback(OneClass))
    assert len(warnings) == 1 and "predicts 'angry' for every validation clip" in warnings[0]


@pytest.mark.parametrize("precision", ["32", "bf16-mixed", "fp16 with a loss scale"])
def test_mixed_precision_learns_and_clips(fit, monkeypatch, precision):
    if "fp16" in precision:  # Lightning swaps fp16 for bf16 on a CPU, so put in what it would use on a GPU
        from lightning.pytorch.plugins import MixedPrecision
        from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector

        plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))
        monkeypatch.setattr(_AcceleratorConnector, "_check_and_init_precision", lambda _: plugin)
    RecordGradients.norms.clear()
    options = ("--trainer.precision", precision.replace("fp16 with a loss scale", "32"), "--trainer.max_epochs", 8)
    found = results(
        fit("wavlm_finetune", *options, "--trainer.gradient_clip_val", 0.1, *with_callback(RecordGradients))
    )
    assert found["uar"] == 1
    assert found["protocol"]["precision"] == {"32": "32", "bf": "bf16", "fp": "16"}[precision[:2]]
    assert max(RecordGradients.norms) == pytest.approx(0.1, rel=1e-3)


def test_very_short_clips_train_or_are_recorded_as_skipped(fit, source, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in read_rows(source)]
    for index, (row, length) in enumerate((row, n) for row in rows[::6] for n in (0, 1, 399, 400, 3279)):
        soundfile.write(tmp_path / f"{index}.wav", np.random.default_rng(index).uniform(-1, 1, length), 16000)
        rows.append(row | {"path": f"{index}.wav"})
    options = ("--data.train", write_rows(tmp_path / "short.csv", rows), "--data.batch_seconds", 0.3)
    found = results(fit("hubert_finetune", *options, "--trainer.max_epochs", 1))
    assert len(found["protocol"]["skipped_as_too_short"]) == 18 and sum(found["protocol"]["clips"].values()) == 36 + 12


def test_the_cache_changes_nothing_and_is_shared(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_SER_CACHE", str(tmp_path / "cache"))
    uncached = fit("wav2vec_finetune", "--data.cache_gb", 0, "--checkpoints.select", "last", name="uncached")
    assert not (tmp_path / "cache").exists()
    cached = fit("wav2vec_finetune", "--checkpoints.select", "last", name="cached")
    drifting = [name for name in weights(cached) if "k_proj.bias" in name]  # Adam magnifies a gradient of pure rounding
    first, second = ({k: v for k, v in weights(run).items() if k not in drifting} for run in (cached, uncached))
    torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-3)
    fit("probe", name="probe")
    monkeypatch.setattr(Convolutions, "forward", None)
    assert_same_weights(cached, fit("wav2vec_finetune", "--checkpoints.select", "last", name="again"))
    assert results(fit("probe", "--data.fold", 1, "--seed_everything", 1, name="other fold"))["uar"] == 1


def test_shipped_statistics_are_those_of_the_final_weights(fit, target):
    run = fit("wav2vec_dann", "--data.target", target, "--model.encoder.tuned_layers", "all")
    clips = [json.loads(line) for line in (run / "splits.jsonl").read_text().splitlines()]
    model = Recognizer.load(run).model
    assert (model.standardiser.domains, model.standardiser.default) == (["source", "target", "pooled"], "target")
    for index, role in enumerate(["train", "unlabelled", "train"]):
        vectors = model.pool(PackedBatch.of([read_audio(clip["path"]) for clip in clips if clip["role"] == role]))
        torch.testing.assert_close(model.standardiser.mean[index], vectors.mean(0), atol=1e-5, rtol=0)


def test_curves_are_logged_locally(trained):
    with (trained / "logs/version_0/metrics.csv").open() as stream:
        columns = set(next(csv.reader(stream)))
    wanted = {
        "train/loss",
        "train/adversary/domain_accuracy",
        "val/uar",
        "val/recall/sad",
        "layer_weight/03",
        "lr/head",
    }
    assert wanted <= columns


def test_max_steps_outlasts_the_recipes_epochs_and_its_last_steps_are_judged(cli, encoders, source, tmp_path):
    options = ("--model.encoder.checkpoint", encoders["wav2vec2"], "--data.train", source, "--data.batch_seconds=5")
    cli("fit", "--config=wav2vec_contrastive", *options, "--trainer.max_steps=23", "--run_dir=run")
    last = checkpoint(tmp_path / "run/last.ckpt")
    assert last["epoch"] > 10 and last["global_step"] == 23 and sorted(last["reviews"])[-3:] == [20, 22, 23]
