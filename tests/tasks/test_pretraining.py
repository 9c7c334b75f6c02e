"""Pretext tasks and streams, through the command line."""

import json
import shutil
import signal
import sys

import pytest
import torch
from lightning.pytorch import Callback
from safetensors import safe_open

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.pretrained import PretrainedEncoder
from tests.runs import (
    Trace,
    assert_same_weights,
    checkpoint,
    fit_command,
    process,
    read_trace,
    results,
    weights,
    with_callback,
)
from tests.tiny import reference_encoder, save_encoder, speech_folder, waves

RECIPES = {"wav2vec2": "wav2vec_contrastive", "hubert": "hubert_masked", "wavlm": "wavlm_denoising"}
UNITS = ("--model.objectives.units.units", 8)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    return speech_folder(tmp_path_factory.mktemp("audio") / "talks", 14)


def pretraining(recipe, encoder, audio, folder):
    return [*fit_command(recipe, encoder, "null", folder), "--data.unlabelled", str(audio)]


@pytest.mark.parametrize("family", RECIPES)
def test_each_family_pretrains_from_a_folder_and_is_tuned_by_path(cli, fit, audio, tmp_path, family):
    import transformers

    start = save_encoder(reference_encoder(family, "large" if family == "hubert" else "base"), tmp_path / "start")
    command = pretraining(RECIPES[family], start, audio, run := tmp_path / "pretrained")
    output = cli(*command, *(UNITS if family != "wav2vec2" else ()))
    (figures,) = results(run)["protocol"]["held_out"]["selected"].values()
    assert {"accuracy", "chance", "spread", "code_perplexity"} <= set(figures) and "At the start" in output.out
    assert "code_perplexity" in next(run.glob("logs/*/metrics.csv")).read_text().splitlines()[0]

    kind = transformers.Wav2Vec2ForPreTraining if family == "wav2vec2" else transformers.AutoModel
    theirs, loading = kind.from_pretrained(run / "encoder", output_loading_info=True)
    assert not loading["missing_keys"] and not loading["unexpected_keys"]
    (wave,) = waves(9000)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(run / "encoder")(wave, sampling_rate=16000)
    wanted = theirs.base_model(torch.tensor(inputs["input_values"][0])[None]).last_hidden_state[0]
    before, after = (PretrainedEncoder(str(own)).load()(PackedBatch.of([wave])).states[-1] for own in (start, run))
    torch.testing.assert_close(after, wanted, atol=1e-4, rtol=0)
    assert not torch.allclose(before, after, atol=1e-4)

    assert results(fit("wav2vec_finetune", "--model.encoder.checkpoint", run))["count"] > 0
    assert "only pretrained" in cli("predict", run, audio, code=2).err
    if family != "wav2vec2":
        with safe_open(run / "units.safetensors", "pt") as stored:
            assert stored.metadata()["format_version"] == "1"
            trained_with = checkpoint(run / "last.ckpt")["state_dict"]["objective_modules.0.finder.centroids"]
            assert torch.equal(stored.get_tensor("centroids"), trained_with)


def test_a_second_stage_goes_on_with_the_quantiser_of_the_first(cli, encoders, audio, tmp_path):
    cli(*pretraining("wav2vec_contrastive", encoders["wavlm"], audio, tmp_path / "a"))
    cli(*pretraining("wav2vec_contrastive", tmp_path / "a", audio, tmp_path / "b"), "--seed", 1)
    first, second = (results(tmp_path / name)["protocol"]["held_out"] for name in "ab")
    assert second["start"]["contrastive"] == pytest.approx(first["selected"]["contrastive"], rel=1e-4)


def test_an_encoder_learns_from_scratch_given_only_a_configuration(cli, encoders, audio, tmp_path):
    (shape := tmp_path / "shape").mkdir()
    shutil.copy(f"{encoders['hubert']}/config.json", shape)
    options = ("--model.encoder.from_scratch=true", "--model.optimisation.encoder_lr=3e-3", "--trainer.max_epochs=1")
    cli(*pretraining("hubert_masked", shape, audio, tmp_path / "run"), *UNITS, *options, "--data.min_epoch_steps=40")
    start, end = (own["units"] for own in results(tmp_path / "run")["protocol"]["held_out"].values())
    assert end["loss"] < start["loss"] - 0.1


def test_pretraining_on_a_corpus_keeps_its_test_speakers_out(cli, fit, source, encoders, tmp_path):
    run = fit("wav2vec_contrastive", *with_callback(Trace, path=str(tmp_path / "trace")), name="own")
    heard = {index for _, indices, _ in read_trace(tmp_path / "trace") for index in indices}
    assert heard == set(range(results(run)["protocol"]["clips"]["train"]))
    assert results(fit("probe", "--model.encoder.checkpoint", run))["uar"] == results(run)["uar"]
    assert "That run read no labels" in fit(
        "probe", "--model.encoder.checkpoint", run, "--data.fold=1", code=2, name="b"
    )


def test_heard_audio_is_refused_through_any_number_of_stages(cli, fit, source, audio, encoders, tmp_path):
    shutil.copytree(source.parent, copy := tmp_path / "all")
    cli(*pretraining("wav2vec_contrastive", encoders["wav2vec2"], copy, tmp_path / "a"))
    cli(*pretraining("wav2vec_contrastive", tmp_path / "a/encoder", audio, tmp_path / "b"))
    options = ("--model.encoder.checkpoint", tmp_path / "b", "--data.train", copy / source.name)
    assert f"the training data of {tmp_path / 'a'}" in fit("probe", *options, code=2)
    command = fit_command("probe", "", "", tmp_path / "allowed")[:3]
    assert "HEARD" in cli(*command, *options, "--data.allow_heard_audio=true").out


class Collapse(Callback):
    """From this step on, the quantiser has one code in each group, and so no loss."""

    def __init__(self, step: int):
        self.step = step

    def on_train_batch_start(self, trainer, task, *_):
        if trainer.global_step >= self.step:
            task.objectives["contrastive"].quantizer.weight_proj.bias.data[::320] = 1e4


def test_collapse_is_flagged_and_never_shipped(cli, encoders, audio, tmp_path):
    def run(name, step, *options, code=0):
        command = pretraining("wav2vec_contrastive", encoders["wav2vec2"], audio, tmp_path / name)
        return cli(
            *command, "--trainer.limit_train_batches=2", *with_callback(Collapse, step=step), *options, code=code
        )

    assert "At step 4, objective 'contrastive' finds that its quantiser has collapsed" in run("late", 2).err
    reviews = checkpoint(tmp_path / "late/last.ckpt")["reviews"]
    assert reviews[4]["loss"] < reviews[2]["loss"] and results(tmp_path / "late")["protocol"]["selected_step"] == 2
    for name, step, select in (("early", 0, "best"), ("last", 2, "last")):
        assert "No model was written" in run(name, step, "--checkpoints.select", select, code=2).err
        assert not (tmp_path / name / "model").exists()


def test_all_methods_combine_beside_the_emotion_loss_with_a_stream(fit, target, audio, encoders, tmp_path):
    kinds = {"masked": "MaskedContrastive", "views": "UtteranceContrastive", "adversary": "Adversary"}
    options = [f"--model.objectives.{name}={{class_path: {kind}}}" for name, kind in kinds.items()]
    options += ["--data.target", target, "--data.unlabelled", audio, "--data.stream=true", "--data.batch_seconds=8"]
    options += ["--trainer.precision=bf16-mixed", "--trainer.max_epochs=1", "--model.augmentation.time_mask=0.1"]
    options += ["--model.encoder.tuned_layers=1", "--model.augmentation.noise=0.5", "--model.trim_silence=true"]
    run = fit("wav2vec_pseudolabel", *options, *with_callback(Trace, path=str(tmp_path / "trace")))
    protocol, start = results(run)["protocol"], PretrainedEncoder(encoders["wav2vec2"]).load().state_dict()
    for _, items, _ in read_trace(tmp_path / "trace"):
        kinds_seen = {"streamed" if isinstance(own, str) else own < protocol["clips"]["train"] for own in items}
        assert kinds_seen == {"streamed", True, False}
    assert set(protocol["held_out"]["selected"]) == {"pseudo_labels", "masked", "views"}
    changed = {name for name, own in start.items() if not torch.equal(own, weights(run)[f"encoder.{name}"])}
    assert changed and all(name.startswith("encoder.layers.2.") for name in changed)


def test_a_corrupt_file_is_named_counted_and_skipped(cli, encoders, tmp_path):
    folder = speech_folder(tmp_path / "talks", 40)
    (folder / "7.wav").write_text("no audio")
    output = cli(*pretraining("wav2vec_contrastive", encoders["wav2vec2"], folder, tmp_path / "run"))
    assert "7.wav" in output.err and results(tmp_path / "run")["protocol"]["streamed"]["skipped"]["corrupt"] >= 1


def test_a_run_killed_twice_ends_as_an_unbroken_one(cli, encoders, audio, tmp_path):
    def command(name, **stop):
        options = ("--checkpoints.every_steps=2", "--data.batch_seconds=2", "--data.num_workers=2", *UNITS)
        trace = with_callback(Trace, path=str(tmp_path / f"{name}-trace"), **stop)
        return [*pretraining("wavlm_denoising", encoders["wavlm"], audio, tmp_path / name), *options, *trace]

    cli(*command("whole"), "--data.num_workers=0")
    whole = read_trace(tmp_path / "whole-trace")
    for stop_at in (3, len(whole) - 3):  # in the first epoch and in the second
        process(*command("broken", stop_at=stop_at, how="SIGKILL"), code=-signal.SIGKILL)
    cli(*command("broken"))
    broken = read_trace(tmp_path / "broken-trace")
    assert len(whole) <= len(broken) <= len(whole) + 2 and all(row == whole[row[0]] for row in broken)
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_two_ranks_stream_disjoint_items_and_resume_alike(encoders, audio, source, tmp_path):
    def command(name, **stop):
        trace = with_callback(Trace, path=str(tmp_path / f"{name}-trace"), **stop)
        options = ["--trainer.devices=2", "--data.batch_seconds=2", "--checkpoints.every_steps=1", *trace]
        return [*pretraining("wav2vec_contrastive", encoders["wav2vec2"], audio, tmp_path / name), *options]

    commands = [[*command("whole"), "--data.num_workers=2"], ["!", *command("broken", stop_at=2)], command("broken")]
    (tmp_path / "commands.json").write_text(json.dumps(commands))
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    process(*launcher, "-m", "tests.cli.on_each_rank", tmp_path / "commands.json", program=sys.executable)
    traces = [read_trace(tmp_path / "whole-trace", rank) for rank in (0, 1)]
    first, second = ({item for _, items, _ in trace[:2] for item in items} for trace in traces)
    assert len(traces[0]) == len(traces[1]) > 2 and first and second and not first & second
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("wav2vec_contrastive", ["--model.encoder.tuned_layers=0"], "which is frozen"),
        ("hubert_masked", ["--model.objectives.units.layer=9"], "Choose 0 to 3"),
        ("wav2vec_simclr", ["--model.augmentation={crop: 0, noise: 0, reverberation: 0, telephone: 0}"], "two views"),
        ("wav2vec_pseudolabel", [], "no unlabelled audio"),
        ("wav2vec_contrastive", ["--data.stream_weights=1,2"], "no corpus is streamed"),
        ("wav2vec_contrastive", ["--model.objectives.masked.weight=0"], "no objective 'masked', but: contrastive"),
        ("wav2vec_contrastive", ["--model.objectives.masked.groups=1"], "error: --model.objectives.masked.groups: "),
        ("wavlm_lora", ["--model.encoder.from_scratch=true"], "LoRA adapts pretrained weights"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(fit, tmp_path, recipe, options, message):
    assert message in fit(recipe, *options, code=2) and not (tmp_path / "run").exists()


def test_a_lone_held_out_clip_is_no_perfect_score_and_subfolders_are_no_classes(cli, encoders, tmp_path):
    for seed, name in enumerate(("anna", "ben")):
        speech_folder(tmp_path / "people" / name, 4, seed)
    output = cli(*fit_command("wav2vec_simclr", encoders["wav2vec2"], tmp_path / "people", tmp_path / "run"))
    protocol = results(tmp_path / "run")["protocol"]
    assert "too few or too short" in output.err and protocol["held_out"]["selected"] == {"contrastive": {}}
    assert protocol["selected_step"] == checkpoint(tmp_path / "run/last.ckpt")["global_step"] and not protocol["labels"]
