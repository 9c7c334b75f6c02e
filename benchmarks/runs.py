"""What the benchmarks share that train through the command line."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from ssl_ser.cli.main import main as lightning


def finished(folder, *options, command="fit"):
    """The results of the run in `folder`, which is started or continued unless it has finished."""
    if not (folder / "results.json").exists():
        with contextlib.redirect_stdout(io.StringIO()):
            if lightning([command, *options, f"--run_dir={folder}", "--wandb.mode=disabled"]):
                raise SystemExit(2)
    return json.loads((folder / "results.json").read_text())


def timed(commands, cache, module="ssl_ser.cli.main"):
    """The seconds and the peak gigabytes of each command, run in turn in one fresh process."""
    plan = json.dumps([module, *([str(word) for word in command] for command in commands)])
    environment = os.environ | {"SSL_SER_CACHE": str(cache), "WANDB_MODE": "disabled"}
    script = Path(__file__).with_name("timed.py")
    done = subprocess.run([sys.executable, script, plan], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]
