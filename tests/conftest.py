import os

import pytest
import torch

from ssl_ser.cli.main import main
from ssl_ser.corpora.demo import SOURCE, read_demo
from ssl_ser.data.audio import read_audio
from tests.runs import fit_command
from tests.tiny import FAMILIES, reference_encoder, reference_whisper, save_encoder, tone_corpus


@pytest.fixture(scope="session", autouse=True)
def sandbox(tmp_path_factory):
    """No test touches the user's cache, corpora or W&B account. One thread each, since two test workers run."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(
        SSL_SER_CACHE=str(home / "cache"),
        SSL_SER_DATA=str(home / "corpora"),
        NETRC=str(home / "netrc"),
        WANDB_MODE="disabled",
        WANDB_ERROR_REPORTING="false",
        **{f"WANDB_{kind}_DIR": str(home / "wandb") for kind in ("CACHE", "CONFIG", "DATA")},
        OMP_NUM_THREADS="1",
        CUDA_VISIBLE_DEVICES="",
    )
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """A tiny checkpoint of each family."""
    models = {name: reference_encoder(name) for name in FAMILIES} | {"whisper": reference_whisper()}
    return {name: save_encoder(model, tmp_path_factory.mktemp(name)) for name, model in models.items()}


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return tone_corpus(tmp_path_factory.mktemp("corpus") / "source")


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return tone_corpus(tmp_path_factory.mktemp("corpus") / "target", speakers=4, seed=1, noise=0.03)


@pytest.fixture(scope="session")
def demo_waves():
    return [torch.from_numpy(read_audio(utterance.path)) for utterance in read_demo(SOURCE)[:12:6]]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, which spares the imports. It must end with `code`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == code, output.err
        return output

    return run


@pytest.fixture
def fit(cli, encoders, source, tmp_path):
    """A short run on tones with a tiny encoder. Options given here override these."""

    def run(recipe, *options, name="run", code=0):
        output = cli(*fit_command(recipe, encoders["wav2vec2"], source, tmp_path / name), *options, code=code)
        return output.err if code else tmp_path / name

    return run


@pytest.fixture(scope="session")
def trained(encoders, source, target, tmp_path_factory):
    """A finished run that adapted to the target. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    command = fit_command("wav2vec_dann", encoders["wav2vec2"], source, folder)
    assert main([*command, "--data.target", str(target), "--trainer.max_epochs", "6"]) == 0
    return folder
