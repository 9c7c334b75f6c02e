"""Runs commands of ssl-ser or of `peer.py` in this one process, and prints the seconds and peak memory of each."""

import contextlib
import json
import sys
import time
from importlib import import_module
from pathlib import Path


def peak_gigabytes():
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    # Linux's own figure, since getrusage starts from the memory of the process that started this one.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


if __name__ == "__main__":
    module, *commands = json.loads(sys.argv[1])
    for command in commands:
        began = time.perf_counter()
        with contextlib.redirect_stdout(sys.stderr):
            if import_module(module).main(command):
                sys.exit(2)
        print(json.dumps([time.perf_counter() - began, peak_gigabytes()]))
