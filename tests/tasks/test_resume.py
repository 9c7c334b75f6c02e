import shutil

import pytest
import torch
from filelock import FileLock

from tests.runs import Trace, assert_same_weights, checkpoint, fit_command, process, read_trace, results, with_callback
from tests.tiny import read_rows, write_rows


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def by_position(trace):
    """A resumed run repeats the batches after its last checkpoint, and must repeat them exactly."""
    steps = {}
    for position, *content in trace:
        assert steps.setdefault(position, content) == content
    return steps


@pytest.mark.parametrize(
    "options",
    [
        ("--checkpoints.every_steps", 1),
        ("--checkpoints.every_steps", 100),
        ("--checkpoints.every_steps", 1, "--trainer.accumulate_grad_batches", 2, "--data.num_workers", 1),
        ("--checkpoints.every_steps", 2, "--checkpoints.select", "best", "--checkpoints.patience", 3),
    ],
    ids=["mid-epoch", "epoch end", "accumulation and workers", "selection"],
)
def test_a_run_stopped_many_times_equals_an_unbroken_one(fit, target, tmp_path, options):
    options += ("--data.target", target, "--model.encoder.tuned_layers", 2, "--trainer.max_epochs", 4)
    options += ("--data.batch_seconds", 5)
    unbroken = fit("wav2vec_dann", *options, *with_callback(Trace, path="unbroken-"), name="unbroken")
    expected = by_position(read_trace(tmp_path / "unbroken-"))
    epoch = len(expected) // 4
    for stop in (1, epoch - 1, epoch, epoch + 2, 2 * epoch + 1, 3 * epoch):
        assert "on purpose" in fit("wav2vec_dann", *options, *with_callback(Trace, path="trace", stop_at=stop), code=2)
    resumed = fit("wav2vec_dann", *options, *with_callback(Trace, path="trace"))
    trace = read_trace(tmp_path / "trace")
    assert by_position(trace) == expected and len(trace) < len(expected) + 2 * epoch
    assert_same_weights(resumed, unbroken)
    assert results(resumed) == results(unbroken)
    first, second = (checkpoint(run / "last.ckpt") for run in (resumed, unbroken))
    torch.testing.assert_close(first["state_dict"], second["state_dict"], atol=0, rtol=0)


@pytest.mark.parametrize("recipe", ["probe", "wav2vec_finetune"])
def test_a_run_stopped_after_training_only_finishes(fit, tmp_path, recipe):
    options = ("--trainer.max_epochs", 30, "--checkpoints.patience", 1, "--model.optimisation.head_lr", 0.1)
    run = fit(recipe, *options)
    expected, copy = results(run), shutil.copytree(run, tmp_path / "copy")
    (run / "results.json").unlink()
    fit(recipe, *options, *with_callback(Trace, path="trace"))
    assert results(run) == expected and not (tmp_path / "trace0").exists()
    assert_same_weights(run, copy)


def test_fit_resume_test_and_predict_as_separate_processes(fit, encoders, source, tmp_path):
    options, run = ("--trainer.max_epochs", 4, "--checkpoints.every_steps", 2), tmp_path / "killed"
    command = [*fit_command("wavlm_lora", encoders["wav2vec2"], source, run), *options]
    process(*command, *with_callback(Trace, path=str(tmp_path / "t"), stop_at=5, how="SIGKILL"), code=-9)
    assert "holds no trained model" in process("predict", run, source.parent, code=2).stderr
    resumed = process("fit", "--config", run / "config.yaml", "--trainer.callbacks", "null", cwd=source.parent.parent)
    assert "Continuing from step" in resumed.stderr
    assert_same_weights(run, fit("wavlm_lora", *options))
    assert f"{results(run)['uar']:.3f}" in process("test", run).stdout
    assert len(process("predict", run, source.parent).stdout.splitlines()) == 1 + 36


def test_sigterm_is_not_success(encoders, source, tmp_path):
    command = fit_command("wav2vec_finetune", encoders["wav2vec2"], source, tmp_path / "run")
    stopped = process(*command, *with_callback(Trace, path=str(tmp_path / "t"), stop_at=1, how="SIGTERM"), code=143)
    assert "To continue: lightning fit --config" in stopped.stderr


def test_two_runs_make_two_folders(cli, encoders, source, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    for _ in range(2):
        cli(*fit_command("probe", encoders["hubert"], source, "null"))
    assert len(list((tmp_path / "checkpoints/probe").glob("*/results.json"))) == 2
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_no_other_run_or_file_is_overwritten(fit, source, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in read_rows(source)]
    train = ("--data.train", write_rows(tmp_path / "own.csv", rows))
    fit("wav2vec_finetune", *train, name="finished")
    fit("wav2vec_finetune", *train, *with_callback(Trace, path="t", stop_at=4), name="stopped", code=2)
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign/config.yaml").write_text("mine")
    write_rows(tmp_path / "own.csv", [row | {"label": "sad"} if i % 6 == 0 else row for i, row in enumerate(rows)])
    before = snapshot(tmp_path)
    assert "holds a finished run" in fit("wav2vec_finetune", *train, name="finished", code=2)
    assert "holds other files" in fit("wav2vec_finetune", *train, name="foreign", code=2)
    assert "seed_everything was 0" in fit("wav2vec_finetune", *train, "--seed_everything", 1, name="stopped", code=2)
    assert "different run" in fit("wav2vec_multitask", *train, name="stopped", code=2)
    assert "the data changed" in fit("wav2vec_finetune", *train, name="stopped", code=2)
    with FileLock(tmp_path / "stopped/.lock"):
        assert "Another process" in fit("wav2vec_finetune", *train, name="stopped", code=2)
    assert snapshot(tmp_path) == before
