"""What the benchmarks share that train through the command line."""

import contextlib
import io
import json

from ssl_ser.cli.main import main as lightning


def finished(folder, *options, command="fit"):
    """The results of the run in `folder`, which is started or continued unless it has finished."""
    if not (folder / "results.json").exists():
        with contextlib.redirect_stdout(io.StringIO()):
            if lightning([command, *options, f"--run_dir={folder}", "--wandb.mode=disabled"]):
                raise SystemExit(2)
    return json.loads((folder / "results.json").read_text())
