"""Small corpora on disk."""

import zlib

import numpy as np
import soundfile

from ssl_ser.corpora.catalog import read_corpora


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def record(folder, *names, seconds=0.2, rate=16000, channels=1, **options):
    """Noise that differs from name to name."""
    for name in names:
        touch(folder, name)
        noise = np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.1, (int(seconds * rate), channels))
        soundfile.write(folder / name, noise, rate, **options)


def write(path, text):
    touch(path.parent, path.name)
    path.write_text(text, encoding="utf-8")
    return path


def listed(spec, *columns):
    return [tuple(map(own.column, columns)) for own in read_corpora([str(spec)])[0]]


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (folder, *folder.rglob("*"))}
