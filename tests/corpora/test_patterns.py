from itertools import product

import pytest

from ssl_ser.corpora.catalog import with_folder_labels
from tests.files import listed, record, snapshot, touch
from tests.runs import results


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("{speaker}/{label}/*.wav", ["03/sad/1.wav", "mary_ann/calm/1.WAV"]),
        ("{speaker}_{class}/*", ["03_sad/1.wav", "03_sad/1.mp3", "mary_ann_calm/1.flac"]),
        ("**/{emotion}-{speaker}-??", ["a/b/sad-03-01.wav", "calm-mary_ann-02.wav"]),
        ("{speaker}/{label:3}*_{speaker}.ulaw", ["03/sad1_03.ulaw"]),
    ],
)
def test_patterns(tmp_path, pattern, files):
    touch(tmp_path, *files, "03/sad/._1.wav", "__MACOSX/sad/1.wav", "03/sad/1.txt")
    expected = [("03", "sad"), ("mary_ann", "calm")][: len(files)]
    assert listed(tmp_path / pattern, "speaker", "label") == expected


@pytest.mark.parametrize(
    ("folders", "pattern"),
    [
        (["smug", "wistful"], "{label}/*"),
        (["train", "test"], "{split}/*"),
        (["train/smug", "Test1/wistful"], "{split}/{label}/*"),
        (["Actor_01/Anger", "Actor_02/smug"], "{speaker}/{label}/*"),
        (["ann/sad", "ben/happy"], "*/{label}/*"),
        (["ann_sad", "ben_happy"], "*_{label}/*"),
        (["ann/smug", "ben/wistful"], ""),
        (["wav"], ""),
    ],
)
def test_what_folders_are_taken_for(tmp_path, folders, pattern):
    touch(tmp_path, *(f"{folder}/1.wav" for folder in folders))
    assert with_folder_labels(str(tmp_path)) == str(tmp_path / pattern)
    assert set(listed(tmp_path, "label", "speaker")) == {(None, None)}  # in any other role it is plain audio


def test_a_tree_of_folders_trains(fit, cli, tmp_path):
    clips = tmp_path / "clips"
    record(clips, *(f"{a}/{b}/{c}.wav" for a, b, c in product(("ann", "ben", "cy"), ("Sad", "joy"), "12")), "odd.wav")
    before, pattern = snapshot(clips), f"{clips}/{{speaker}}/{{label}}/*"
    error = fit("probe", "--data.train", "clips", code=2)
    assert f"give '{pattern}'" in error and "have no speaker" in error
    output = cli("check", pattern, code=1)
    assert "ann/Sad/1.wav: speaker ann, label Sad" in output.err and "odd.wav: it does not fit" in output.out
    protocol = results(fit("probe", "--data.train", "clips/{speaker}/{label}/*"))["protocol"]
    assert protocol["labels"] == ["happy", "sad"] and list(protocol["clips"].values()) == [4, 4, 0, 4]
    assert snapshot(clips) == before


def test_a_pattern_that_fits_nothing(cli, tmp_path):
    touch(tmp_path, "clips/ann-sad.wav")
    assert "Write the pattern like ann-sad.wav" in cli("check", "clips/{speaker}_{label}", code=2).err
    assert "There is no folder" in cli("check", "clops/{label}/*", code=2).err
