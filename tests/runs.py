"""Starting runs, and reading what they leave."""

import json
import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import torch
from lightning.pytorch import Callback
from safetensors.torch import load_file

from tests.tiny import read_rows

ROOT = Path(__file__).parents[1]


def fit_command(recipe, encoder, train, folder):
    options = {
        "config": f"lightning_configs/{recipe}.yaml",
        "model.encoder.checkpoint": encoder,
        "data.train": train,
        "data.batch_seconds": 4,
        "data.min_epoch_steps": 1,
        "trainer.max_epochs": 2,
        "trainer.precision": 32,
        "run_dir": folder,
    }
    return ["fit", *(word for name, value in options.items() if value for word in (f"--{name}", str(value)))]


def process(*arguments, code=0, cwd=None, program=None, **environment):
    """Run the installed command in a process of its own, with no terminal."""
    done = subprocess.run(
        [program or Path(sysconfig.get_path("scripts"), "lightning"), *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == code, done.stderr
    return done


def results(folder):
    return json.loads((folder / "results.json").read_text())


def weights(run):
    return load_file(run / "model" / "model.safetensors")


def checkpoint(path):
    return torch.load(path, weights_only=True)


def probabilities(rows):
    rows = read_rows(rows) if isinstance(rows, Path) else rows
    return {row["file"]: [float(row[name]) for name in row if name.startswith("p_")] for row in rows}


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)


def with_callback(kind, **arguments):
    name = f"{kind.__module__}.{kind.__name__}"
    return "--trainer.callbacks+", json.dumps({"class_path": name, "init_args": arguments})


class Trace(Callback):
    """Writes down each batch, and stops the run before one of them."""

    def __init__(self, path: str, stop_at: int = -1, how: str = "raise"):
        self.path, self.stop_at, self.how = path, stop_at, how

    def on_train_batch_start(self, trainer, task, batch, batch_idx):
        position = task.data.batches.consumed
        if position == self.stop_at:
            if self.how == "raise":
                raise OSError("stopped on purpose")
            os.kill(os.getpid(), signal.Signals[self.how])
        rates = [group["lr"] for group in trainer.optimizers[0].param_groups]
        with open(f"{self.path}{trainer.global_rank}", "a") as file:
            print(
                json.dumps(
                    [
                        position,
                        [i if i >= 0 else str(c) for i, c in zip(batch.indices, batch.clips, strict=True)],
                        rates,
                    ]
                ),
                file=file,
            )


def read_trace(path, rank=0):
    return [json.loads(line) for line in Path(f"{path}{rank}").read_text().splitlines()]
