import shutil

import numpy as np
import soundfile

from tests.files import record, snapshot, write
from tests.runs import process, results
from tests.tiny import read_rows, tone_corpus, write_rows

# Each row, with the problem that it must be listed under and words of the explanation.
PLANTED = {
    "gone.wav,sad,ann": ("missing", "no such file"),
    "text.wav,sad,ann": ("unreadable", "not audio"),
    "pointer.wav,sad,ann": ("unreadable", "git lfs pull"),
    "empty.wav,sad,ann": ("unreadable", "empty"),
    "page.wav,sad,ann": ("unreadable", "web page"),
    "nan.wav,sad,ann": ("unreadable", "NaN"),
    "call.ulaw,sad,ann": ("unreadable", "column named raw"),
    "cut.wav,sad,ann": ("truncated", "Copy or export"),
    "half.flac,sad,ann": ("truncated", "Copy or export"),
    "silent.wav,sad,ann": ("silent", "Replace"),
    "offset.wav,sad,ann": ("silent", "Replace"),
    "click.wav,sad,ann": ("too short", "10 ms"),
    "talk.wav,sad,ann": ("too long", "middle 30 s"),
    "twin.flac,sad,ann": ("duplicate", "0.wav (line 2)"),
    "1.mp3,sad,ann": ("duplicate", "is a copy of"),
    "2.wav,sad,ann": ("duplicate", "repeats line 4"),
    "rival.wav,calm,ann": ("conflict", "calm against sad"),
    "4.wav,calm,ann": ("conflict", "also on line 6"),
    "5.wav,sad,ann,,100,150": ("bad segment", "start_ms"),
    "6.wav,sad,ann,,,,3": ("bad channel", "no channel 3"),
    "7.wav,sad,ann,,2,1": ("bad row", "not after the start"),
    "8.wav,sad,ann,,,,,,surplus": ("bad row", "9 cells"),
    "a.wav,sadd,ann": ("rare label", "slip for 'sad'"),
    "b.wav,calm,ann,test": ("leak", "in train at"),
    "c.wav,calm,unknown": ("no speaker", "Fill one in"),
    "d.wav,calm,ann,,,,,high": ("bad rating", "'high'"),
    "=1+1.wav,=2+2,ann": ("rare label", "no other clip"),
}


def test_every_planted_defect_is_listed_with_its_row_and_remedy(cli, tmp_path):
    folder = tmp_path / "corpus"
    record(folder, *(f"{name}.wav" for name in (*"0123456789abcd", "cut", "=1+1")), "half.flac", "1.mp3")
    record(folder, "click.wav", seconds=0.01)
    record(folder, "talk.wav", seconds=70, rate=8000)
    texts = {"text": "path,label", "pointer": "version https://git-lfs.github.com/spec/v1", "page": "<html>"}
    for name, text in (texts | {"empty": ""}).items():
        write(folder / f"{name}.wav", text)
    write(folder / "call.ulaw", "abcd" * 500)
    for name, level in (("silent", 0.0), ("offset", 0.2), ("nan", np.nan)):
        soundfile.write(folder / f"{name}.wav", np.full(8000, level), 16000, "FLOAT")
    for name in ("cut.wav", "half.flac"):
        (folder / name).write_bytes((folder / name).read_bytes()[:3000])
    soundfile.write(folder / "twin.flac", soundfile.read(folder / "0.wav", dtype="int16")[0], 16000)
    shutil.copy(folder / "3.wav", folder / "rival.wav")
    rows = [*(f"{i}.wav,sad,ann" for i in range(10)), *PLANTED]
    write(folder / "m.csv", "\n".join(["path,label,speaker,split,start,end,channel,arousal", *rows]))
    before = snapshot(folder)

    output = cli("check", "corpus/m.csv", "--output", "problems.csv", code=1).out
    found = read_rows(tmp_path / "problems.csv")
    expected = [(str(line), kind) for line, (kind, _) in enumerate(PLANTED.values(), 12)]
    assert [(row["line"], row["problem"]) for row in found] == expected
    for row, (kind, words) in zip(found, PLANTED.values(), strict=True):
        assert words in row["cause_and_remedy"] and f"[{kind}] {folder / 'm.csv'}, line {row['line']}: " in output
    assert "8000 Hz (1)" in output and "1 clips are narrowband" in output and snapshot(folder) == before
    assert "is not an earlier output" in cli("check", "corpus/m.csv", "--output", "corpus/m.csv", code=2).err


def test_a_sound_corpus_is_counted_without_torch(source):
    done = process("check", source, PYTHONPROFILEIMPORTTIME="1")
    lines = [line.split() for line in done.stdout.splitlines()]
    assert "36 readable clips of 36" in done.stdout and "6 speakers, 3 classes" in done.stdout
    assert ["source5", "2", "2", "2", "6"] in lines and ["(all)", "12", "12", "12", "36"] in lines
    assert "No problems found" in done.stdout and "numpy" in done.stderr and " torch\n" not in done.stderr


def test_ties_exclusions_and_lone_speakers_are_told_apart(cli, tmp_path):
    record(tmp_path, *(f"{i}.wav" for i in range(8)))
    labels = ["S", "S", "calm", "calm", "xxx", "", "-1", "S"]
    rows = [f"{i}.wav,{label},{'ab'[i % 2 and label == 'S']}" for i, label in enumerate(labels)]
    write(tmp_path / "m.csv", "\n".join(["path,label,speaker", *rows, "7.wav,calm,b"]))
    write(tmp_path / "d.yaml", "manifest: m.csv\nraters: vote\nlabels: {S: sad}")
    output = cli("check", "d.yaml", code=1).out
    assert "Excluded unless named: xxx (1)" in output and "Unlabelled: 3" in output
    assert "m.csv, line 9" in output and "tied (sad 1, calm 1)" in output and "1 problem: tie" in output
    assert "Only one speaker has calm" in output and "With 2 named speakers" in output


def test_a_manifest_whose_audio_is_all_gone(cli, tmp_path):
    write(tmp_path / "m.csv", "path\na.wav\nb.wav")
    assert "2 problems: missing (2)" in cli("check", "m.csv", code=1).out


def test_evaluation_reports_expected_and_scored_counts(cli, trained, tmp_path):
    manifest = tone_corpus(tmp_path / "fresh", speakers=2, seed=9)
    rows = read_rows(manifest)
    record(manifest.parent, rows[0]["path"], seconds=0.01)
    rows = [row | {"label_source": "model" if i == 1 else ""} for i, row in enumerate(rows)]
    output = cli("test", trained, "--data.test", write_rows(manifest, rows), "--output_dir", "out").out
    assert (results(tmp_path / "out")["expected_count"], results(tmp_path / "out")["count"]) == (11, 10)
    assert "PARTIAL: 1 test clips were not scored" in output
