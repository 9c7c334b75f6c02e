"""Runs a list of commands in each process that torchrun starts."""

import json
import sys
from pathlib import Path

import torch.distributed as dist

from ssl_ser.cli.main import main

if __name__ == "__main__":
    dist.init_process_group("gloo")
    for command in json.loads(Path(sys.argv[1]).read_text()):
        assert main(command) == 0, command
    dist.destroy_process_group()
