"""Streams each source on two gloo ranks with two workers each, resumes from rank 0's state, and writes what came."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing

from ssl_ser.data.streams import shards
from tests.data.streams.packed import flat, stream_of, take


def run(rank, folder, specs):
    dist.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=2)
    results = []
    for spec in specs:
        stream, resumed = (stream_of(spec, rank=rank, world_size=2, workers=workers) for workers in (2, 0))
        taken = take(stream, 20)
        state = stream.state_dict()
        if rank == 0:
            torch.save(state, folder / "state.pt")
        dist.barrier()
        resumed.load_state_dict(torch.load(folder / "state.pt", weights_only=True))
        same = take(resumed, 3) == take(stream, 3)
        results.append({"names": [str(clip) for clip in flat(taken)], "same": same, "skipped": stream.skipped})
        stream.close()
    (folder / f"{rank}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    shards.BLOCK_BYTES = 50_000
    torch.multiprocessing.start_processes(run, (Path(sys.argv[1]), sys.argv[2:]), 2, start_method="fork")
