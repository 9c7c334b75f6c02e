"""The shipped recipes, through the command line."""

import json
import sys

import pytest
import yaml

from ssl_ser.cli.recipes import find_config, shipped_recipes
from tests.runs import Trace, fit_command, process, read_trace, results, with_callback
from tests.tiny import read_rows, tone_corpus, write_rows

BRIEF = ("--trainer.max_epochs", "1", "--data.min_epoch_steps", "1")
ADAPTING = ("wav2vec_dann", "wav2vec_pseudolabel", "wav2vec_coral", "wav2vec_mmd")
SMALL = {
    **dict.fromkeys(("patch_kmeans", "patch_sae", "patch_rbm"), ("--model.encoder.units=12", "--model.encoder.size=7")),
    "acnn_autoencoder": ("--model.encoder.autoencoder_steps=3",),
}


def encoder_settings(recipe):
    return yaml.safe_load(find_config(recipe).read_text())["model"]["encoder"]


RECIPES = [recipe for recipe in shipped_recipes() if "class_path" not in encoder_settings(recipe)]  # with a transformer


def family_of(recipe):
    if recipe == "best":
        return "whisper"
    return recipe.split("_")[0] if recipe.startswith(("wavlm", "hubert")) else "wav2vec2"


def on_two_processes(commands, folder):
    """One pair of processes runs them all, since starting a pair takes longer than any of these runs."""
    (folder / "commands.json").write_text(json.dumps(commands))
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    process(*launcher, "-m", "tests.cli.on_each_rank", folder / "commands.json", program=sys.executable)
    assert [results(folder / str(index))["count"] for index in range(len(commands))] == [12] * len(commands)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_runs_on_the_demo(cli, encoders, tmp_path, recipe):
    encoder = encoders[family_of(recipe)]
    output = cli("fit", "--config", recipe, "--model.encoder.checkpoint", encoder, *BRIEF)
    (run,) = (tmp_path / "checkpoints" / recipe).iterdir()
    found, rows = results(run), read_rows(run / "predictions.csv")
    assert "built-in synthetic demo" in output.err and "SYNTHETIC" in output.out and found["protocol"]["synthetic"]
    assert f"{found['uar']:.3f}" in output.out and output.out.rstrip().endswith(f"{run.name}/model")
    assert {"config.yaml", "last.ckpt", "model"} <= {path.name for path in run.iterdir()}
    assert list(rows[0])[:7] == ["file", "corpus", "speaker", "fold", "label", "prediction", "p_angry"]
    assert found["accuracy"] == sum(row["label"] == row["prediction"] for row in rows) / found["count"]
    assert {row["corpus"] for row in rows} == {"synthetic-target" if recipe in ADAPTING else "synthetic-source"}


def test_the_recipes_with_a_transformer_train_on_two_processes(encoders, source, target, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in read_rows(source)]
    rows = [row if index % 6 == 0 else row | {"sex": "", "arousal": ""} for index, row in enumerate(rows)]
    sparse = write_rows(tmp_path / "sparse.csv", rows)  # most batches have no label for two of the heads
    variants = [(recipe, "false", []) for recipe in RECIPES]
    variants += [(recipe, "true", []) for recipe in RECIPES if encoder_settings(recipe).get("tuned_layers")]
    extras = ["--model.time_pooling", "Attentive", "--model.encoder.tune_convolutions", "true"]
    variants.append(("wavlm_finetune", "true", [*extras, "--trainer.accumulate_grad_batches", "2"]))
    variants.append(("wav2vec_contrastive", "false", ["--model.encoder.from_scratch", "true"]))
    variants.append(("wav2vec_finetune", "true", ["--model.compile", "true", "--trainer.accumulate_grad_batches", "2"]))
    commands = []
    for index, (recipe, saving, options) in enumerate(variants):
        command = fit_command(recipe, encoders[family_of(recipe)], sparse, tmp_path / str(index))
        command += ["--trainer.devices", "2", "--data.batch_seconds", "1.5", "--data.target", str(target), *options]
        commands.append([*command, "--model.encoder.activation_checkpointing", saving])
    on_two_processes(commands, tmp_path)


def test_the_recipes_without_a_transformer_train_on_two_processes(source, target, tmp_path):
    commands = []
    for index, recipe in enumerate(name for name in shipped_recipes() if name not in RECIPES):
        command = fit_command(recipe, None, source, tmp_path / str(index))
        command += ["--trainer.devices", "2", "--data.batch_seconds", "1.5", "--data.target", str(target)]
        commands.append([*command, *SMALL.get(recipe, ())])
    on_two_processes(commands, tmp_path)


def test_two_processes_need_one_flag_and_make_one_run(encoders, source, tmp_path):
    command = fit_command("wav2vec_finetune", encoders["wav2vec2"], source, "null")
    trace = with_callback(Trace, path=str(tmp_path / "trace"))
    done = process(*command, "--trainer.devices", 2, "--data.batch_seconds", 2, *trace, cwd=tmp_path)
    (run,) = (tmp_path / "checkpoints/wav2vec_finetune").iterdir()
    assert done.stdout.count("Model:") == done.stderr.count("Run folder") == 1 and results(run)["count"] > 0
    first, second = (read_trace(tmp_path / "trace", rank) for rank in (0, 1))
    assert len(first) == len(second) and not set(first[0][1]) & set(second[0][1])


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_learn_with_any_seed(fit, seed):
    run = fit("hubert_finetune", "--seed_everything", seed, "--trainer.max_epochs", 8)
    assert results(run)["uar"] == 1


def test_own_class_names_and_further_targets(fit, cli, tmp_path):
    pitches = {"怒り": 900, "=Calm voice": 2400, "no": 200, "03": 5000}
    manifest = tone_corpus(tmp_path / "own", pitches=pitches)
    options = ("--data.train", manifest, "--data.labels", "[no,03,怒り,=calm VOICE]", "--trainer.max_epochs", 10)
    run = fit("wav2vec_multitask", *options)
    found = results(run)
    assert found["protocol"]["labels"] == ["no", "03", "怒り", "=Calm voice"]
    assert found["protocol"]["objectives"] == ["emotion", "arousal", "sex"]
    assert found["uar"] == 1 and found["targets"]["arousal"]["ccc"] > 0.8
    assert {row["label"] for row in read_rows(run / "predictions.csv")} == {"no", "03", "怒り", "'=Calm voice"}
    assert cli("predict", run, manifest.parent / "0_0_0.wav").out.splitlines()[0].endswith("p_=Calm voice,arousal,sex")


def test_dimensions_alone_need_no_classes(fit, source, tmp_path):
    rows = [
        {"path": source.parent / r["path"], "spk": r["speaker"], "arousal": r["arousal"]} for r in read_rows(source)
    ]
    manifest = write_rows(tmp_path / "rated.csv", rows)
    options = ("--data.train", manifest, "--model.objectives.emotion.weight", 0, "--trainer.max_epochs", 10)
    found = results(fit("wav2vec_multitask", *options))
    assert "uar" not in found and found["targets"]["arousal"]["ccc"] > 0.8


def test_votes_alone_are_labels(fit, source, tmp_path):
    rows = [
        {"path": source.parent / row["path"], "speaker": row["speaker"]}
        | {f"votes_{name}": 1 + 3 * (row["label"] == name) for name in ("angry", "happy", "sad")}
        for row in read_rows(source)
    ]
    options = ("--data.train", write_rows(tmp_path / "votes.csv", rows), "--trainer.max_epochs", 10)
    run = fit(
        "wav2vec_finetune",
        *options,
        "--model.objectives.emotion.soft_labels",
        "true",
        "--checkpoints.select=last",
        "--model.calibrate=false",
    )
    assert results(run)["uar"] == 1
    assert all(0.45 < float(row[f"p_{row['label']}"]) < 0.8 for row in read_rows(run / "predictions.csv"))
