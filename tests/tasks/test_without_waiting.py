"""What keeps a GPU busy, as far as a CPU can show it."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.models.hardware import Arriving
from ssl_ser.tasks import checkpoints
from ssl_ser.tasks.checkpoint_writer import CheckpointWriter
from tests.runs import Trace, assert_same_weights, checkpoint, fit_command, with_callback
from tests.tiny import read_rows


class NoHostTensors(TorchDispatchMode):
    """An index or an operand left on the host is an error on a GPU, or a copy that waits for it."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [own for own in tree_leaves((arguments, options)) if isinstance(own, torch.Tensor) and own.ndim]
        assert len({own.device for own in tensors}) <= 1, function
        return function(*arguments, **(options or {}))


class StepWithoutValues(Callback):
    """Meta tensors hold no values, so whatever reads one back, as `.item()` or a boolean index does, raises."""

    def on_train_batch_start(self, trainer, task, batch, batch_idx):
        meta = torch.device("meta")
        task.to(meta).cpu = lambda: task.to_empty(device="cpu")  # for the trainer's teardown
        for encoder in (own for own in task.modules() if isinstance(own, SpeechEncoder)):
            encoder.packed = True
        with pytest.MonkeyPatch.context() as patch, NoHostTensors():
            patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
            patch.setattr(torch, "Generator", lambda *_, **__: torch.default_generator)
            step = task.make_step(batch.to(meta), np.random.default_rng(0), 0.5)
            losses = [own(step).total for own in task.objectives.values() if own.has_gradient]
            sum(losses).backward()
        raise OSError("the step read nothing back")


@pytest.mark.parametrize(
    ("recipe", "family"),
    [
        ("wavlm_finetune", "wavlm"),
        ("wavlm_lora", "whisper"),
        ("wav2vec_multitask", "hubert"),
        ("wav2vec_dann", "wav2vec2"),
        ("wav2vec_pseudolabel", "wav2vec2"),
        ("wav2vec_contrastive", "wav2vec2"),
        ("wav2vec_simclr", "wav2vec2"),
        ("wavlm_denoising", "wavlm"),
        *((f"wav2vec_{name}", "wav2vec2") for name in ("dae", "vae", "aae", "ladder", "gan", "coral", "mmd")),
    ],
)
def test_a_step_reads_nothing_back_from_the_device(fit, encoders, target, recipe, family):
    options = ("--model.encoder.checkpoint", encoders[family], "--data.target", target)
    assert "read nothing back" in fit(recipe, *options, *with_callback(StepWithoutValues), code=2)


@pytest.mark.parametrize("recipe", ["acnn", "cnn_blstm", "spectrogram_autoencoder"])
def test_nor_does_a_spectrogram_networks_step(cli, source, tmp_path, recipe):
    command = fit_command(recipe, None, source, tmp_path / "run")
    assert "read nothing back" in cli(*command, *with_callback(StepWithoutValues), code=2).err


def test_figures_that_arrive_late_keep_their_steps(fit, monkeypatch):
    options = ("--trainer.log_every_n_steps", 2, "--trainer.accumulate_grad_batches", 2, "--data.batch_seconds", 2)
    prompt = fit("wav2vec_finetune", *options, name="prompt")
    monkeypatch.setattr(Arriving, "ready", lambda _: False)
    late = fit("wav2vec_finetune", *options, name="late")
    rows, late_rows = (read_rows(next(run.glob("logs/*/metrics.csv"))) for run in (prompt, late))
    steps = [int(row["step"]) for row in rows if row["train/loss"]]
    assert rows == late_rows and steps == list(range(1, checkpoint(late / "last.ckpt")["global_step"], 2))


def test_a_run_continues_exactly_from_checkpoints_written_in_the_background(fit, monkeypatch, tmp_path):
    options = ("--checkpoints.every_steps", 2, "--data.batch_seconds", 2)
    whole = fit("wavlm_finetune", *options, name="whole")
    monkeypatch.setattr(checkpoints, "_BACKGROUND", ("cpu",))
    fit("wavlm_finetune", *options, *with_callback(Trace, path=str(tmp_path / "trace"), stop_at=5), code=2)
    assert checkpoint(tmp_path / "run/last.ckpt")["global_step"] in (4, 5)
    assert_same_weights(whole, fit("wavlm_finetune", *options))


def test_the_background_writes_the_weights_as_they_were_and_reports_failure(monkeypatch, tmp_path):
    writer, weights, changed, save = CheckpointWriter(), torch.zeros(3), threading.Event(), torch.save
    monkeypatch.setattr(torch, "save", lambda *arguments: changed.wait() and save(*arguments))
    writer.write({"state": {"weights": weights}}, tmp_path / "last.ckpt", in_background=True)
    weights += 1
    changed.set()
    writer.write({}, tmp_path / "last.ckpt/inside", in_background=True)
    assert not checkpoint(tmp_path / "last.ckpt")["state"]["weights"].any()
    with pytest.raises(OSError):
        writer.wait()
