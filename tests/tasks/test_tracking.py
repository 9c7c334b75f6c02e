"""W&B, offline or against a server on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb
import yaml

from tests.runs import ROOT, Trace, results, with_callback
from tests.tiny import tone_corpus


@pytest.fixture(autouse=True)
def default_mode(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    yield
    wandb.teardown()


def test_offline_without_credentials_under_one_id_and_without_audio(fit, target):
    options = ("--data.target", target, "--trainer.log_every_n_steps", 1)
    fit("wav2vec_dann", *options, *with_callback(Trace, path="t", stop_at=7), code=2)
    run = fit("wav2vec_dann", *options)
    logs = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert {log.name for log in logs} == {f"run-{json.loads((run / 'run.json').read_text())['id']}.wandb"}
    history = logs[-1].read_bytes()
    for key in ("train/loss", "val/recall/sad", "layer_weight/01", "domain_accuracy", "test/confusion", "test/uar"):
        assert key.encode() in history
    assert not list(run.rglob("*.wav"))


def test_audio_goes_only_when_asked(fit, tmp_path):
    swapped = tone_corpus(tmp_path / "swapped", 2, seed=3, pitches={"angry": 200, "happy": 900, "sad": 2400})
    run = fit("probe", "--data.test", swapped, "--wandb.audio_examples", 2)
    assert len(list(run.glob("wandb/offline-run-*/**/*.wav"))) == 2


class RefusingServer(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(401)


def test_a_run_survives_a_server_that_refuses_it(fit, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        run = fit("probe")
        server.shutdown()
    assert results(run)["uar"] == 1 and list(run.glob("wandb/offline-run-*"))


def test_the_sweep_sets_real_options_and_its_metric_is_logged(fit):
    sweep = yaml.safe_load((ROOT / "lightning_configs/sweeps/wav2vec_finetune.yaml").read_text())
    options = [f"--{name}={own.get('min') or own['values'][0]}" for name, own in sweep["parameters"].items()]
    (log,) = fit("wav2vec_finetune", *options).glob("wandb/offline-run-*/*.wandb")
    assert sweep["metric"]["name"].encode() in log.read_bytes()
    assert len(list(log.parent.glob("files/media/html/**/*.html"))) >= 9  # the report's figures
