"""Decoding in other processes gives what decoding in this one gives."""

import multiprocessing
import sys

import numpy as np
import pytest
import soundfile

from ssl_ser import Recognizer
from ssl_ser.errors import InputError
from ssl_ser.inference import workers
from ssl_ser.inference.overlapping import one_behind
from ssl_ser.inference.recordings import Segment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")


@pytest.fixture
def files(source, tmp_path, monkeypatch):
    """Clips, a broken file, and a recording that goes round a worker's ring several times."""
    monkeypatch.setattr(workers, "_SHARE_SECONDS", 3)
    monkeypatch.setattr(workers, "_SLOT", 8 * 16000)
    monkeypatch.setattr(workers, "_SLOTS", 2)
    clips = sorted(source.parent.glob("*.wav"))[:20]
    waves = [soundfile.read(clip)[0] for clip in clips]
    soundfile.write(tmp_path / "long.wav", np.resize(np.concatenate(waves), 70 * 16000), 16000)
    (tmp_path / "broken.wav").write_text("not audio")
    return [
        *clips[:7],
        tmp_path / "long.wav",
        tmp_path / "broken.wav",
        Segment(tmp_path / "long.wav", 3, 5),
        *clips[7:],
    ]


def scored(trained, files, count):
    errors = []
    windows = Recognizer.load(trained, workers=count).stream(files, on_error=errors.append, detect_speech=False)
    return list(map(repr, windows)), list(map(str, errors))


@pytest.mark.parametrize("count", [1, 3])
def test_rows_and_errors_are_the_same(trained, files, count):
    rows, errors = scored(trained, files, count)
    assert (rows, errors) == scored(trained, files, 0) and len(rows) > len(files) + 7 and len(errors) == 1
    assert not multiprocessing.active_children()


def test_an_error_names_its_file(trained, files):
    with pytest.raises(InputError, match=r"broken\.wav"):
        list(Recognizer.load(trained, workers=2).stream(files))
    assert not multiprocessing.active_children()


def test_leaving_early_stops_them(trained, files):
    windows = Recognizer.load(trained, workers=2).stream(files[:8] * 20)
    next(windows)
    assert len(multiprocessing.active_children()) == 2
    windows.close()
    assert not multiprocessing.active_children()


def test_a_killed_worker_is_an_error_and_no_hang(trained, files):
    windows = Recognizer.load(trained, workers=2).stream(files[:8] * 20)
    next(windows)
    multiprocessing.active_children()[0].kill()
    with pytest.raises(InputError, match="was killed"):
        list(windows)


def test_the_command_takes_workers_and_integers(trained, files, cli):
    clips = files[:7]
    plain, shared = (cli("predict", trained, *clips, "--workers", count).out for count in (0, 2))
    assert plain == shared
    rounded = cli("predict", trained, *clips, "--precision", "int8").out
    rows = [[line.split(",")[6:] for line in text.splitlines()[1:]] for text in (plain, rounded)]
    assert 0 < np.abs(np.diff(np.array(rows, float), axis=0)).max() < 0.1
    assert "0 or more" in cli("predict", trained, *clips, "--workers", -1, code=2).err
    assert "int8 on a CPU" in cli("predict", trained, *clips, "--precision", "int4", code=2).err


def test_results_come_one_behind_and_before_an_error():
    made = []

    def items():
        for item in (1, 2, 3):
            made.append(item)
            yield item
        raise ValueError

    behind = one_behind(items())
    assert [(next(behind), len(made)) for _ in range(3)] == [(1, 2), (2, 3), (3, 3)]
    with pytest.raises(ValueError):
        next(behind)
