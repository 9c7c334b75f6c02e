"""Bad input gets one message with the cause and the remedy, and leaves no folder behind."""

import re
import shutil
import subprocess
import sys

import pytest

from ssl_ser.cli.main import main
from tests.tiny import read_rows, tone_corpus, write_rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data.train", "emodb"], "there is no folder .*SSL_SER_DATA"),
        (["--data.train", "emodb:."], "no audio named like 03a01Fa.wav. Give the folder"),
        (["--data.train", "nowhere"], "'nowhere' was not found.* Give a manifest"),
        (["--data.labels", "angry,hapy"], "names hapy.* Choose from: angry, happy, sad"),
        (["--data.labels", "angry"], "only the class angry"),
        (["--data.labels"], "has no value"),
        (["--data.fold", "9"], "Choose 0 to 4"),
        (["--data.target_shots", "1"], "needs a --data.target"),
        (["--data.batch_seconds", "0"], "must be above 0"),
        (["--data.trian", "x"], "data.trian.* Did you mean --data.train"),
        (["--model.encoder.checkpoint", "/no/such/folder"], "is not a folder. Set --model.encoder.checkpoint"),
        (["--model.encoder.checkpoint", "."], "has no config.json"),
        (["--model.encoder.num_layers", "0"], "must be 1 or more"),
        (["--model.optimisation.head_lr", "-1"], "must be 0 or more"),
        (["--model.objectives.emotion.weight", "0"], "Give Emotion or Dimension a weight"),
        (["--model.objectives.x", '{"class_path": "Auxiliary", "init_args": {"column": "age"}}'], "no 'age' values"),
        (["--config", "wav2vec_dann"], "needs two domains.* --data.target"),
        (["--config", "wav2vec"], "no config file wav2vec.* probe"),
        (["--trainer.precision", "64"], "Use 32, bf16-mixed or 16-mixed"),
        (["--trainer.accelerator", "cuda"], "--trainer options do not work here"),
        (["--trainer.max_epochs", "-1"], "needs an end"),
        (["--ckpt_path", "last"], "nothing to continue from"),
    ],
)
def test_bad_options(fit, tmp_path, options, message):
    error = fit("wav2vec_finetune", *options, code=2)
    assert re.search(f"^error: .*{message}", error, re.MULTILINE | re.DOTALL)
    assert error.count("error: ") == 1 and "Traceback" not in error
    assert not (tmp_path / "run").exists()


def test_one_speaker_is_refused_before_the_encoder_is_looked_for(fit, cli, tmp_path):
    manifest = tone_corpus(tmp_path / "alone", speakers=1, takes=8)
    error = fit("probe", "--data.train", manifest, "--model.encoder.checkpoint", "/none", code=2)
    assert "has 1 labelled speaker (" in error and "--data.allow_speaker_overlap true" in error
    run = fit("probe", "--data.train", manifest, "--data.allow_speaker_overlap", "true")
    assert "SPEAKER-DEPENDENT" in cli("test", run).out


def test_unreadable_files_are_listed_together(fit, source, tmp_path):
    folder = shutil.copytree(source.parent, tmp_path / "broken")
    (folder / "0_0_0.wav").write_text("not audio")
    (folder / "5_2_1.wav").write_bytes(b"")
    error = fit("probe", "--data.train", folder / source.name, code=2)
    assert "0_0_0.wav: damaged" in error and "5_2_1.wav: the file is empty" in error and "Replace" in error
    assert not (tmp_path / "run").exists()


def test_yaml_that_turns_names_into_other_types(fit, tmp_path):
    (tmp_path / "mine.yaml").write_text("data:\n  labels: [no, 010]\n")
    assert "put quotes around" in fit("probe", "--config", "mine.yaml", code=2)


def test_a_test_manifest_that_shares_speakers(fit, source, tmp_path):
    rows = [row | {"path": source.parent / row["path"]} for row in read_rows(source)]
    train, test = write_rows(tmp_path / "a.csv", rows[::2]), write_rows(tmp_path / "b.csv", rows[1::2])
    assert "are in both the test set" in fit("probe", "--data.train", train, "--data.test", test, code=2)


def test_unknown_commands(cli):
    assert "Choose from: fit, crossval, test" in cli("train", code=2).err


@pytest.mark.parametrize("command", ["fit", "crossval", "test", "audit"])
def test_the_quick_help_has_the_real_options(command, capsys):
    def options(*arguments):
        with pytest.raises(SystemExit):
            main([command, *arguments])
        return set(re.findall(r"^  (--[\w.]+)", capsys.readouterr().out, re.MULTILINE))

    quick, whole = options("--help"), options("--help_all")
    assert "--data.test" in quick and quick >= {
        name for name in whole if re.fullmatch(r"--(data|checkpoints|wandb|model.optimisation)\.\w+", name)
    }
    assert {name for name in quick - whole if not name.startswith("--model.encoder.")} == set()


def test_help_imports_no_torch():
    script = """if True:
        import contextlib, sys
        from ssl_ser.cli.main import _COMMANDS, main
        for command in ([], *([name] for name in _COMMANDS)):
            with contextlib.suppress(SystemExit):
                main([*command, "--help"])
        print("torch" in sys.modules)"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "predict" in output and output.endswith("False\n")
