"""Small sources of noise, in each form that a stream reads, and a server for them."""

import io
import json
import re
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from ssl_ser.data.streams import SpeechStream

COMMIT = "c0ffee00" * 5


def noise(seed, seconds=0.6, rate=16000, format="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * rate)), rate, format=format)
    return buffer.getvalue()


def rows(count, first=0, speakers=10):
    """(name, audio, speaker), sorted by speaker."""
    return [
        (f"c{first + i:04d}", noise(first + i, 0.5 + i % 4 / 10), f"s{i * speakers // count}") for i in range(count)
    ]


def write_folder(folder, own):
    for name, audio, speaker in own:
        (folder / speaker).mkdir(parents=True, exist_ok=True)
        (folder / speaker / f"{name}.wav").write_bytes(audio)
    return str(folder)


def write_parquet(path, own, group=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = [{"audio": {"bytes": audio, "path": f"{name}.wav"}, "speaker_id": who} for name, audio, who in own]
    pq.write_table(pa.Table.from_pylist(table), path, row_group_size=group)
    return str(path)


def write_tar(path, own, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w", **options) as archive:
        for number, (name, audio, speaker) in enumerate(own):
            members = [(f"{name}.wav", audio), (f"{name}.json", json.dumps({"speaker": speaker}).encode())]
            for file, content in members[:: 1 if number % 3 else -1]:
                member = tarfile.TarInfo(file)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return str(path)


def write_source(kind, folder, own, cuts=()):
    """The rows as a folder, or as shards that are cut at these rows."""
    if kind == "folder":
        return write_folder(folder, own)
    for number, (first, last) in enumerate(zip((0, *cuts), (*cuts, len(own)), strict=True)):
        (write_tar if kind == "tar" else write_parquet)(folder / f"{number}.{kind}", own[first:last])
    return str(folder)


def stream_of(*specs, **options):
    return SpeechStream([str(spec) for spec in specs], **{"budget": 48000, "crop": 16000, "seed": 0} | options)


def take(stream, batches):
    """The clips of the next batches, which are consumed."""
    taken = []
    for batch in islice(stream, batches):
        stream.consume()
        taken.append(batch.clips)
    return taken


def flat(batches):
    return [clip for batch in batches for clip in batch]


class _Files(BaseHTTPRequestHandler):
    """Serves a folder by byte ranges, and as the hub's data set `owner/name`."""

    def do_GET(self):
        root, path = self.server.folder, unquote(urlsplit(self.path).path)
        if api := re.fullmatch(r"/api/datasets/owner/name(?:/(\w+)/\w+/?(.*))?", path):
            return self._send(json.dumps(self._describe(root, *api.groups())).encode())
        file = root / re.sub(r"^/(datasets/owner/name/resolve/\w+/)?", "", path)
        if not file.is_file():
            ours = "/owner/name/" in path
            return self._send(b"", 404, {"X-Error-Code": "EntryNotFound" if ours else "RepoNotFound"})
        content, span = file.read_bytes(), re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span or not self.server.ranges:
            return self._send(content)
        part = content[int(span[1]) : int(span[2]) + 1]
        extent = {"Content-Range": f"bytes {span[1]}-{int(span[1]) + len(part) - 1}/{len(content)}"}
        return self._send(part, 206, extent, cut=self.server.drops())

    do_HEAD = do_POST = do_GET

    def _describe(self, root, kind, below):
        if kind == "tree":
            files = (root / below).glob("**/*" if "recursive=true" in self.path.lower() else "*")
        elif kind == "paths-info":
            names = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            files = [root / name for name in names if (root / name).exists()]
        else:
            return {"id": "owner/name", "sha": COMMIT}
        kinds = {True: "file", False: "directory"}
        return [
            {"type": kinds[own.is_file()], "path": str(own.relative_to(root)), "size": own.stat().st_size, "oid": "0"}
            for own in files
        ]

    def _send(self, content, status=200, headers=None, cut=False):
        self.send_response(status)
        usual = {"Content-Length": len(content), "X-Repo-Commit": COMMIT, "ETag": f'"{len(content)}"'}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    """A loopback server. It breaks off a ranged answer whenever its `drops()` is true."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Files) as server:
        server.folder, server.ranges, server.drops = folder, True, lambda: False
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *arguments: None  # clients hang up on answers that they do not need whole
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
