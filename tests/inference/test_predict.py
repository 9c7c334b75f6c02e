"""`lightning predict` on calls and folders."""

import json
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import soxr

from ssl_ser import InputError, Recognizer
from ssl_ser.inference.embedding import bare_model
from ssl_ser.inference.journal import open_journal
from ssl_ser.inference.summary import summarise
from ssl_ser.models.folder import load_model, save_model
from tests.runs import process
from tests.tiny import PITCHES, read_rows, tone, write_rows

TURNS = [(0, 2, 5, "angry"), (1, 8, 11, "sad"), (0, 20, 26, "happy"), (1, 37, 40, "angry")]


def scores(row):
    return [float(row[name]) for name in row if name.startswith("p_")]


@pytest.fixture
def predict(cli, trained, tmp_path):
    def run(*arguments, code=0, model=trained):
        output = cli("predict", model, *arguments, "--output", "out.csv", "--precision", 32, code=code)
        return output.err if code == 2 else read_rows(tmp_path / "out.csv")

    return run


@pytest.fixture
def call(tmp_path):
    """Two parties for 40 s, the second speaking up to the last sample."""
    random = np.random.default_rng(0)
    samples = random.normal(0, 0.003, (40 * 16000, 2))
    for channel, start, end, label in TURNS:
        samples[start * 16000 : end * 16000, channel] = tone(PITCHES[label], end - start, random, 0.03)
    soundfile.write(tmp_path / "call.wav", samples, 16000)
    return soundfile.read(tmp_path / "call.wav")[0]


def test_each_turn_of_each_party_gets_a_row_in_the_files_own_time(predict, call, tmp_path):
    rows = predict("call.wav", "--channel", "each", "--summary", "summary.csv")
    spoken = [row for row in rows if row["status"] == "ok"]
    for row, (channel, start, end, _) in zip(spoken, sorted(TURNS), strict=True):
        soundfile.write(
            "turn.wav", call[slice(*(round(float(row[n]) * 16000) for n in ("start", "end"))), channel], 16000
        )
        assert row["channel"] == str(channel) and scores(row) == pytest.approx(scores(*predict("turn.wav")), abs=1e-5)
        assert 0 <= start - float(row["start"]) < 0.5 and 0 <= float(row["end"]) - end < 0.5
    assert all(row["status"] == "no_speech" and not row["p_sad"] for row in rows if row not in spoken)
    for channel, summary in zip("01", read_rows(tmp_path / "summary.csv"), strict=True):
        own = [row for row in rows if row["channel"] == channel]
        assert [row["start"] for row in own] + ["40.0"] == ["0.0"] + [row["end"] for row in own]
        own = [row for row in own if row in spoken]
        lengths = np.array([float(row["end"]) - float(row["start"]) for row in own])
        assert scores(summary) == pytest.approx(np.average([scores(row) for row in own], 0, lengths))
        found = [float(summary[name]) for name in ("seconds", "speech_seconds", "windows", "share_happy")]
        happy = lengths[[row["prediction"] == "happy" for row in own]].sum()
        assert found == pytest.approx([40, lengths.sum(), 2, happy / lengths.sum()], abs=1e-5)


def test_a_channel_scores_as_its_own_file_does_and_equal_channels_as_mono(predict, call, trained):
    soundfile.write("right.wav", call[:, 1], 16000)
    chosen, alone = predict("call.wav", "--channel", 1), predict("right.wav")
    assert [row | {"file": "right.wav", "channel": "mix"} for row in chosen] == alone
    recognizer = Recognizer.load(trained, precision="32")
    from_array = recognizer.predict_windows(call.T, 16000, channel=1)
    assert [list(own.prediction.probabilities.values()) for own in from_array[1::2]] == [*map(scores, alone[1::2])]
    mono = soxr.resample(call[32000:80000, 0], 16000, 48000)
    first, *others = recognizer.predict([mono, np.stack([mono] * 2), np.stack([mono] * 2, 1)], 48000)
    assert all(own.probabilities == pytest.approx(first.probabilities, abs=1e-6) for own in others)
    assert [row["status"] for row in predict("right.wav", "--channel", 1, code=1)] == ["error"]


def test_supplied_segments_are_honoured(predict, call, trained, tmp_path):
    spans = [(20.5, 23.25, "Ann"), (8, 11, "Bo"), (13, 17, "Ann"), (0, 40, "both"), (39, 45, "Bo")]
    write_rows(tmp_path / "turns.csv", [{"path": "call.wav", "start": a, "end": b, "speaker": c} for a, b, c in spans])
    rows = predict("--segments", "turns.csv", "--summary", "summary.csv", code=1)
    assert [(float(row["start"]), float(row["end"]), row["speaker"]) for row in rows[:3]] == spans[:3]
    assert [row["status"] for row in (*rows[:3], rows[-1])] == ["ok", "ok", "no_speech", "error"]
    assert [round(float(row["start"])) for row in rows[3:-1] if row["prediction"]] == [turn[1] for turn in TURNS]
    summaries = [(row["speaker"], row["prediction"]) for row in read_rows(tmp_path / "summary.csv")]
    assert summaries[:2] == [("Ann", rows[0]["prediction"]), ("Bo", "")]
    recognizer = Recognizer.load(trained, precision="32")
    (window,) = recognizer.predict_windows(call, 16000, segments=[(20.5, 23.25)])
    for prediction in (window.prediction, recognizer.predict(call[328000:372000], 16000)):
        assert scores(rows[0]) == pytest.approx(list(prediction.probabilities.values()), abs=1e-5)
    shutil.copy("call.wav", "other.wav")
    assert "no segment of other.wav" in predict("call.wav", "other.wav", "--segments", "turns.csv", code=2)


def test_abstaining_keeps_the_probabilities(predict, target):
    rows = predict(target.parent)
    threshold = np.median([max(scores(row)) for row in rows])
    for row, found in zip(rows, predict(target.parent, "--threshold", threshold), strict=True):
        assert found == (row if max(scores(row)) >= threshold else row | {"status": "uncertain", "prediction": ""})


def test_headerless_telephone_audio_is_declared_and_flagged(cli, predict, trained, call, tmp_path):
    (tmp_path / "calls").mkdir()
    for name, kind in (("a.ulaw", "RAW"), ("b.wav", "WAV")):
        soundfile.write(f"calls/{name}", soxr.resample(call[32000:80000, 0], 16000, 8000), 8000, "ULAW", format=kind)
    assert [row["status"] for row in predict("calls", code=1)] == ["error", "ok"]
    output = cli("predict", trained, "calls", "call.wav", "--raw", "ulaw:8000", "--summary", "s.jsonl")
    first, second, wide = map(json.loads, (tmp_path / "s.jsonl").read_text().splitlines())
    assert scores(first) == pytest.approx(scores(second), abs=1e-6)
    assert (first["narrowband"], wide["narrowband"]) == (True, False) and "2 of 3 files are narrowband" in output.err


def test_names_and_labels_stay_text(cli, trained, call, tmp_path):
    model, name = load_model(trained), '=cmd|<b a="1">&\x07é.wav'
    model.emotion_head.classes = labels = ["@怒", "</text><script>x</script>", "{{ 7*7 }}"]
    save_model(model, tmp_path / "model", {})
    shutil.move("call.wav", name)
    cli("predict", "model", name, "--output", "out.jsonl", "--summary", "summary.csv", "--timeline", "call.svg")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()]
    assert (rows[0]["file"], rows[0]["p_@怒"]) == (name, None) and rows[1]["prediction"] in labels
    assert read_rows(tmp_path / "summary.csv")[0]["file"] == f"'{name}"
    picture = list(ElementTree.parse("call.svg").iter())
    assert {own.tag.partition("}")[2] for own in picture} == {"svg", "title", "rect", "text", "path"}
    assert {name.replace("\x07", " "), *labels, "0:40"} <= {own.text for own in picture}
    assert sum(len(own) for own in picture if own.tag.endswith("rect")) == len(TURNS)


def test_recordings_of_one_name_get_a_picture_each(predict, target, tmp_path):
    for folder in ("in/a", "in/b"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(target.parent / "0_0_0.wav", f"{folder}/x.wav")
    (tmp_path / "in/broken.wav").touch()
    assert len(predict("in", tmp_path / "in/a", "--timeline", "pictures", code=1)) == 3
    found = sorted(str(path.relative_to(tmp_path / "pictures")) for path in tmp_path.rglob("*.svg"))
    assert found == ["a/x.wav.svg", "b/x.wav.svg", "broken.wav.svg"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--channel", "middle"), "mix, each, or a number"),
        (("--window", 31), "1 to 30 seconds"),
        (("--threshold", 60), "from 0 to 1"),
        (("--raw", "ulaw"), "ENCODING:RATE"),
        (("--summary", "out.csv"), "their own name"),
        (("--summary", "mine.jsonl"), "not an earlier output"),
        (("--summary", "summary.xlsx"), ".csv or .jsonl"),
        (("--timeline", "mine.svg"), "not an earlier output"),
        (("--timeline", "call.png"), "ends in .svg"),
        (("--segments", "none.csv"), "no file"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(predict, call, tmp_path, options, message):
    for name in ("mine.jsonl", "mine.svg"):
        (tmp_path / name).write_text('{"file": "call.wav"}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in predict("call.wav", *options, code=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_recording_past_the_limit_is_refused_from_its_header(trained, tmp_path):
    with (tmp_path / "a.raw").open("wb") as file:
        file.truncate(101 * 3600 * 1000)
    with pytest.raises(InputError, match="over 100 hours"):
        Recognizer.load(trained).predict_windows(tmp_path / "a.raw", raw="u8:1000")


def test_a_model_without_heads_embeds_but_does_not_predict(cli, predict, encoders, call, tmp_path):
    save_model(bare_model(encoders["hubert"]), tmp_path / "bare", {})
    assert "only pretrained" in predict("call.wav", model="bare", code=2)
    assert "only pretrained" in cli("export", "bare", "--output", "shipped", code=2).err
    cli("embed", "bare", "call.wav", "--channel", "each", "--output", "out.npz")
    found = np.load("out.npz")
    assert found["channel"][np.isfinite(found["embedding"]).all(1)].tolist() == ["0", "0", "1", "1"]


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are decoded."""
    from ssl_ser.inference import recordings

    names, read = [], recordings.read_blocks
    monkeypatch.setattr(recordings, "read_blocks", lambda path, *rest: names.append(path.name) or read(path, *rest))
    return names


KILLED = """
import os, sys
from ssl_ser.cli.main import main
from ssl_ser.inference.journal import Journal
add = Journal.add
Journal.add = lambda self, *entry: os.kill(os.getpid(), 9) if len(self.finished()) == 10 else add(self, *entry)
main(sys.argv[1:])
"""


def test_a_killed_job_continues_and_writes_each_row_once(predict, trained, target, tmp_path, opened):
    shutil.copytree(target.parent, "clips")
    predict("clips/0_0_0.wav")
    earlier, arguments = (tmp_path / "out.csv").read_bytes(), ("clips", "--output", "out.csv", "--precision", 32)
    process("-c", KILLED, "predict", trained, *arguments, program=sys.executable, code=-9)
    assert (tmp_path / "out.csv").read_bytes() == earlier
    shutil.copy("clips/3_2_0.wav", "clips/0_0_1.wav")
    opened.clear()
    rows, names = predict("clips"), sorted(path.name for path in target.parent.glob("*.wav"))
    assert opened == ["0_0_1.wav", *names[10:]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips", "out.csv"]
    for row, fresh in zip(rows, predict("clips"), strict=True):
        assert list(row.values())[:6] == list(fresh.values())[:6]
        assert scores(row) == pytest.approx(scores(fresh), abs=1e-5)


def test_a_repeat_tries_only_what_failed_unless_the_job_changed(predict, trained, call, tmp_path, opened):
    call[35 * 16000] = np.nan
    soundfile.write("spoilt.wav", np.concatenate([call[: 30 * 16000]] * 4 + [call]), 16000, "FLOAT")
    *scored, failed = predict("call.wav", "spoilt.wav", code=1)
    assert (failed["status"], failed["start"], failed["end"]) == ("error", scored[-1]["end"], "")
    assert scored[-1]["file"] == "spoilt.wav"
    for options, expected in (((), 1), (("--domain", "source"), 2), (("--window", 5), 2)):
        opened.clear()
        predict("call.wav", "spoilt.wav", *options, code=1)
        assert len(opened) == expected
    (failure,) = Recognizer.load(trained).predict_files(["call.wav", "spoilt.wav"], "again.csv")
    assert failure.startswith("spoilt.wav: ") and read_rows(tmp_path / "again.csv")[-1] == failed


def test_two_jobs_cannot_share_an_output(predict, call, tmp_path):
    with open_journal(tmp_path / "out.csv.progress"):
        assert "Another job" in predict("call.wav", code=2)
    (tmp_path / "out.csv.progress").write_text("my own notes\n" * 99)
    assert "another --output" in predict("call.wav", code=2)
    assert (tmp_path / "out.csv.progress").read_text() == "my own notes\n" * 99


MEASURED = """
import re, sys
from ssl_ser.cli.main import main
for name in ("short", "long"):
    assert main(["predict", sys.argv[1], f"{name}.wav", "--channel", "each", "--output", f"{name}.csv"]) == 0
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
assert not {"lightning", "wandb", "onnxruntime", "scipy"} & set(sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_two_hours_take_the_memory_of_ten_minutes(trained, call, tmp_path):
    turns = soxr.resample(np.pad(call, ((560 * 16000, 0), (0, 0))), 16000, 8000)
    for name, minutes in (("short", 10), ("long", 120)):
        with soundfile.SoundFile(tmp_path / f"{name}.wav", "w", 8000, 2, "ULAW") as file:
            for _ in range(minutes // 10):
                file.write(turns)
    short, long = map(int, process("-c", MEASURED, trained, program=sys.executable, cwd=tmp_path).stdout.split())
    rows = read_rows(tmp_path / "long.csv")
    assert long < 1.2 * short and sum(row["status"] == "ok" for row in rows) >= 12 * len(TURNS)
    assert [rows[-1][name] for name in ("channel", "end", "status")] == ["1", "7200.0", "ok"]


def test_a_short_call_with_long_pauses_is_scored_on_its_speech(predict, call, trained):
    soundfile.write("long.wav", call[:, 1], 16000)
    soundfile.write("short.wav", call[: 29 * 16000, 1], 16000)
    wanted = predict("long.wav")[1]
    rows = predict("short.wav", "--summary", "summary.csv")
    assert [row["status"] for row in rows] == ["no_speech", "ok", "no_speech"]
    assert scores(rows[1]) == pytest.approx(scores(wanted), abs=1e-5)
    single = Recognizer.load(trained, precision="32").predict("short.wav")
    assert list(single.probabilities.values()) == pytest.approx(scores(wanted), abs=1e-5)


def test_a_codecs_flicker_far_below_hearing_is_no_speech(predict, call):
    soundfile.write("faint.wav", call[:, 1] / 1000, 16000, "FLOAT")
    assert [row["status"] for row in predict("faint.wav")] == ["no_speech"]


def test_one_channel_of_a_table_of_segments(predict, call, tmp_path):
    turns = [{"file": "call.wav", "channel": "AB"[own], "tmin": start, "tmax": end} for own, start, end, _ in TURNS]
    rows = predict("--segments", write_rows(tmp_path / "turns.csv", turns), "--channel", "right")
    assert [(row["channel"], row["start"]) for row in rows] == [("1", "8.0"), ("1", "37.0")]
    assert "give it as --segments" in predict("turns.csv", code=2)


def test_an_output_that_someone_added_to_is_kept(predict, call, tmp_path):
    rows = [row | {"my_label": "sad"} for row in predict("call.wav")]
    write_rows(tmp_path / "out.csv", rows)
    assert "my_label, which would be lost" in predict("call.wav", code=2) and read_rows(tmp_path / "out.csv") == rows


def test_a_cut_off_mp3_is_a_failure(predict, call, tmp_path):
    soundfile.write("call.mp3", call[:160000, 0], 16000)
    (tmp_path / "cut.mp3").write_bytes((whole := (tmp_path / "call.mp3").read_bytes())[: len(whole) // 3])
    assert [row["status"] for row in predict("cut.mp3", code=1)] == ["error"]


def test_the_api_keeps_recordings_apart_and_names_misuse(call, trained):
    recognizer = Recognizer.load(trained)
    summaries = summarise(recognizer.stream([call[:, 0], call[:160000, 1]], 16000))
    assert [(own.recording, own.seconds) for own in summaries] == [(0, 40), (1, 10)]
    with (trained / "run.json").open("rb") as stream, pytest.raises(InputError, match="read"):
        recognizer.predict(stream)
    with pytest.raises(InputError, match="between -1 and 1"):
        recognizer.predict(32767 * call[32000:48000], 16000)
    with pytest.raises(InputError, match="pairs of seconds"):
        recognizer.predict_windows(call, 16000, segments=(1, 3))
