"""Time a stream's start and resume, and watch its memory, on stand-ins for large corpora.

    python benchmarks/streams.py [--kinds librispeech,folder,parquet,tar] [--hours 100,1000] [--workers 2]

The stand-ins are hard links to a few files of 12 s FLAC clips, so they take little room, and the disk is not timed.
Each row is measured in a new process. Memory is the peak of the proportional set sizes of it and its workers (Linux).
"""

import argparse
import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

RATE, CLIP_SECONDS, BATCH_SECONDS = 16000, 12, 120
CLIPS_A_SHARD, CLIPS_A_CHAPTER, LINKS_A_FILE = 500, 50, 30_000


def clip(seed):
    """Noise at a level that FLAC compresses about as it does read speech."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.random.default_rng(seed).normal(0, 0.004, CLIP_SECONDS * RATE), RATE, format="FLAC")
    return buffer.getvalue()


def write_shard(path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    clips = [clip(seed) for seed in range(CLIPS_A_SHARD)]
    if path.suffix == ".parquet":
        table = pa.table({"audio": clips, "speaker_id": [number // 100 for number in range(len(clips))]})
        pq.write_table(table, path, row_group_size=100)
        return
    with tarfile.open(path, "w") as archive:
        for number, content in enumerate(clips):
            member = tarfile.TarInfo(f"{number}.flac")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def stand_in(kind, hours, scratch):
    folder, clips = scratch / f"{kind}-{hours}", hours * 3600 // CLIP_SECONDS
    folder.mkdir()
    if kind in ("parquet", "tar"):
        if not (original := scratch / f"shard.{kind}").exists():
            write_shard(original)
        for number in range(clips // CLIPS_A_SHARD):
            os.link(original, folder / f"{number:05d}.{kind}")
        return str(folder)
    for number in range(clips):
        chapter, take = divmod(number, CLIPS_A_CHAPTER)
        if number % LINKS_A_FILE == 0:
            (original := scratch / f"{folder.name}-{number}.flac").write_bytes(clip(number))
        if take == 0:
            parent = folder / str(chapter // 3) / str(chapter) if kind == "librispeech" else folder
            parent.mkdir(parents=True, exist_ok=True)
        os.link(original, f"{parent}/{chapter // 3}-{chapter}-{take:04d}.flac")
    return f"librispeech:{folder}" if kind == "librispeech" else str(folder)


def megabytes():
    processes = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    reports = (Path(f"/proc/{process}/smaps_rollup").read_text() for process in processes)
    return sum(int(re.search(r"Pss:\s+(\d+)", report)[1]) for report in reports) / 1000


def measure(spec, workers, batches):
    launched = time.perf_counter()
    from ssl_ser.data.streams import SpeechStream

    def new_stream():
        return SpeechStream([spec], budget=BATCH_SECONDS * RATE, crop=15 * RATE, seed=0, workers=workers)

    began = time.perf_counter()
    stream = new_stream()
    stream.sample(100, held_out=True)
    stream.sample(200, held_out=False)
    a_pass = stream.batches_a_pass(10**9)
    next(iter(stream))
    started = time.perf_counter()
    samples, sizes = 0, []
    for number, batch in enumerate(islice(stream, batches)):
        stream.consume()
        samples += len(batch.audio.samples)
        if number % 10 == 0:
            sizes.append(megabytes())
    speed = samples / RATE / (time.perf_counter() - started)
    state = stream.state_dict()
    stream.close()
    stopped = time.perf_counter()
    stream = new_stream()
    stream.load_state_dict(state)
    next(iter(stream))
    times = (began - launched, started - began, time.perf_counter() - stopped)
    figures = (a_pass, max(sizes[: max(1, len(sizes) // 10)]), max(sizes), speed)
    print(json.dumps([*(f"{own:.1f}" for own in times), *(f"{own:.0f}" for own in figures)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", default="librispeech,folder,parquet,tar")
    parser.add_argument("--hours", default="100,1000")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--measure", metavar="SPEC", help="measure this source alone, in this process")
    options = parser.parse_args()
    if options.measure:
        measure(options.measure, options.workers, options.batches)
        return
    columns = ["Source", "Hours", "Imports, s", "First batch, s", "Resume, s", "Batches a pass"]
    columns += [f"MB, {options.batches // 10} batches", f"MB, {options.batches} batches", "Seconds a second"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for kind in options.kinds.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            for hours in options.hours.split(","):
                command = [sys.executable, *sys.argv, "--measure", stand_in(kind, int(hours), Path(scratch))]
                output = subprocess.check_output(command, env=os.environ | {"SSL_SER_CACHE": f"{scratch}/cache"})
                print(f"| {' | '.join([kind, hours, *json.loads(output)])} |", flush=True)


if __name__ == "__main__":
    main()
