"""Runs a list of commands in each process that torchrun starts. One that begins with `!` must fail."""

import json
import sys
from pathlib import Path

import torch.distributed as dist

from ssl_ser.cli.main import main

if __name__ == "__main__":
    dist.init_process_group("gloo")
    for command in json.loads(Path(sys.argv[1]).read_text()):
        fails = command[0] == "!"
        assert main(command[fails:]) == 2 * fails, command
    dist.destroy_process_group()
