"""Each corpus as a miniature in its makers' layout."""

from itertools import product

import av
import numpy as np
import pytest

from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.folds import Columns
from tests.files import listed, record, touch, write
from tests.runs import results
from tests.tiny import read_rows

CODES = ("neu", "hap", "exc", "ang", "sad", "fru", "xxx")


@pytest.fixture(scope="module")
def iemocap(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for number in range(1, 6):
        session, dialog = home / f"IEMOCAP_full_release/Session{number}", f"Ses0{number}F_script01_1b"
        text = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
        for sex, (turn, code) in product("FM", enumerate(CODES)):
            name = f"{dialog}_{sex}00{turn}"
            record(session, f"sentences/wav/{dialog}/{name}.wav")
            text += (
                f"[1.0000 - 3.5000]\t{name}\t{code}\t[2.0000, {1 + turn / 2:.4f}, 3.5000]\n"
                "C-E2:\tNeutral state;\t()\nC-E3:\tExcited; Happiness;\t(sad; maybe)\nC-F1:\tAnger;\t()\n"
                "A-E3:\tval 2; act 4; dom  ;\t()\n\n"
            )
        write(session / f"dialog/EmoEvaluation/{dialog}.txt", text.replace("\n", "\r\n"))
        clutter = (f"EmoEvaluation/._{dialog}.txt", f"EmoEvaluation/Categorical/{dialog}.txt", f"wav/{dialog}.wav")
        touch(session / "dialog", *clutter)
    return home


def planned(spec, columns=("label",), **options):
    data = EmotionData(spec, **options)
    data.plan(Columns(columns))
    return data.splits.classes, [clip for part in data.splits.parts().values() for clip in part]


def test_iemocap_speakers_ratings_and_votes(iemocap, monkeypatch):
    monkeypatch.setenv("SSL_SER_DATA", str(iemocap))
    rows = listed("iemocap", "speaker", "label", "valence", "arousal", "dominance", "session")
    assert len(rows) == 70 and rows[7] == ("Ses01M", "neutral", "2.0000", "1.0000", "3.5000", "1")
    assert read_corpora(["iemocap"])[0][0].votes == {"neutral": 1, "excited": 0.5, "happy": 0.5}


def test_iemocap_is_the_standard_task_unless_told_otherwise(iemocap):
    spec = f"iemocap:{iemocap}"
    classes, clips = planned(spec)
    assert (classes, len(clips), clips[0].votes["happy"]) == (["angry", "happy", "neutral", "sad"], 50, 1)
    assert len(planned(spec, label_map="excited=excluded")[1]) == 40
    assert len(planned(spec, labels="happy,excited,frustrated")[1]) == 30
    assert len(planned(spec, ("arousal",))[1]) == 70


def test_iemocap_is_cross_validated_by_session(iemocap, cli, encoders, tmp_path):
    options = ("--model.encoder.checkpoint", encoders["wav2vec2"], "--run_dir", "cv")
    cli("crossval", "--config", "probe", "--data.train", f"iemocap:{iemocap}", *options)
    folds = {(row["fold"], row["speaker"]) for row in read_rows(tmp_path / "cv/predictions.csv")}
    assert folds == {(str(i), f"Ses0{i + 1}{sex}") for i, sex in product(range(5), "FM")}
    assert results(tmp_path / "cv")["protocol"]["label_map"] == {"excited": "happy"}


@pytest.mark.parametrize("table", ["Evalution.txt", "Evaluation.txt"])
def test_msp_improv(tmp_path, table):
    touch(tmp_path / "Audio/session3/S02H", "T/MSP-IMPROV-S02H-M03-T-MF01.wav", "P/MSP-IMPROV-S02H-F03-P-FM01.wav")
    rater = "UTD-IMPROV-S02H-M03-T-MF01-p{}; {}; Sad,Angry; A:3.0; V:4.0; D:3.0; N:4.0;\n"
    write(
        tmp_path / table,
        "UTD-IMPROV-S02H-M03-T-MF01.avi; S; A:3.400000; V:4.200000; D:3.000000 ; N:NaN;\n"
        + "".join(rater.format(*own) for own in ((1, "Sad"), (1, "Sad"), (2, "Other-Bored")))
        + "\nUTD-IMPROV-S02H-F03-P-FM01.avi; X; A:NaN; V:1.000000; D:2.000000 ; N:3.800000;\n",
    )
    assert listed(f"msp-improv:{tmp_path}", "speaker", "label", "arousal", "dominance", "fold") == [
        ("F03", "no_agreement", None, "2.000000", "3"),
        ("M03", "sad", "3.400000", "3.000000", "3"),
    ]
    assert read_corpora([f"msp-improv:{tmp_path}"])[0][1].votes == {"sad": 1, "other": 1}


@pytest.mark.parametrize(("angry", "sad"), [(4, 2), (2, 4)])
def test_msp_improv_arousal_rises_with_anger(tmp_path, angry, sad):
    names = {f"IMPROV-S01{code}-F01-S-FM{i:02}": code for code, i in product("AS", range(50))}
    touch(tmp_path, *(f"MSP-{name}.wav" for name in names))
    lines = (f"UTD-{name}.avi; {code}; A:{angry if code == 'A' else sad};\n" for name, code in names.items())
    write(tmp_path / "Evalution.txt", "".join(lines))
    assert set(listed(f"msp-improv:{tmp_path}", "label", "arousal")) == {("angry", "4"), ("sad", "2")}


def test_msp_podcast_keeps_its_partition_and_its_two_test_sets(tmp_path, fit):
    text = "FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set\n"
    splits = {"Train": "Unknown", "Development": "7", "Test1": "8", "Test2": "9"}
    for number, ((split, speaker), code) in enumerate(product(splits.items(), "UUCCXO")):
        record(tmp_path / "msp/Audios", name := f"MSP-PODCAST_0001_{number:04}.wav")
        text += f"{name},{code},6.2,2.0,4.0,{speaker},Male,{split}\n"
    record(tmp_path / "msp/Audios", "MSP-PODCAST_test3_0001.wav")
    write(tmp_path / "msp/Labels/labels_concensus.csv", text)
    spec = f"msp-podcast:{tmp_path / 'msp'}"
    assert listed(spec, "speaker", "label", "arousal", "valence")[0] == (None, "surprised", "6.2", "2.0")
    found = results(fit("probe", "--data.train", spec))
    counts = {name: own["count"] for name, own in found["corpora"].items()}
    assert counts == {"msp-podcast/test1": 4, "msp-podcast/test2": 4}
    assert found["protocol"]["labels"] == ["contempt", "surprised"]


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        (
            "savee",
            ["AudioData/DC/sa01.wav", "AudioData/JE/sa01.wav", "ALL/DC_sa01.wav", "ALL/KL_su02.wav", "JK/a01.wav"],
            [("DC", "sad"), ("JE", "sad"), ("JK", "angry"), ("KL", "surprised")],
        ),
        (
            "tess",
            ["OAF_Fear/OAF_back_fear.wav", "copy/OAF_Fear/OAF_back_fear.wav", "OA_bite_sad.wav", "YAF_back_ps.wav"],
            [("OAF", "fearful"), ("OAF", "sad"), ("YAF", "surprised")],
        ),
        ("emovo", ["f1/gio-f1-b1.wav", "m3/pau-m3-l4.wav"], [("f1", "happy"), ("m3", "fearful")]),
        (
            "enterface",
            [
                "subject 11/anger/sentence 1/s12_an_1.avi",
                "subject 16/surprise/sentence 3/s16_su_3avi",
                "subject 3/happiness/sentence 2/s_3_ha_2.avi",
                "subject 3/happiness/sentence 2/s_3_ha_2.wav",
                "subject 3/happiness/sentence 2/Thumbs.db",
                "subject 6/fear/s6_fe.avi",
            ],
            [("11", "angry"), ("16", "surprised"), ("3", "happy")],
        ),
        ("librispeech", ["dev-clean/19/198/19-198-0001.flac"], [("19", None)]),
    ],
)
def test_corpora_whose_paths_hold_the_labels(tmp_path, name, files, expected):
    touch(tmp_path, *files)
    assert listed(f"{name}:{tmp_path}", "speaker", "label") == expected


def test_enterface_is_heard_from_its_videos(tmp_path, cli):
    touch(tmp_path / "e", name := "subject 1/anger/sentence 1/s1_an_1.avi")
    with av.open(tmp_path / "e" / name, "w") as container:
        noise = np.random.default_rng(0).integers(-3000, 3000, (1, 48000), np.int16)
        frame, track = av.AudioFrame.from_ndarray(noise, "s16", "stereo"), container.add_stream("pcm_s16le", 48000)
        frame.sample_rate = 48000
        container.mux([*track.encode(frame), *track.encode(None)])
    output = cli("check", "enterface:e", code=1).out
    assert "1 readable clips of 1" in output and "0.50 to 0.50 s" in output and "48000 Hz" in output


@pytest.mark.parametrize("name", ["iemocap", "msp-improv", "msp-podcast", "savee", "enterface", "tess", "emovo"])
def test_the_wrong_folder_is_named(tmp_path, cli, name):
    touch(tmp_path, "other/a.wav")
    assert f"{tmp_path / 'other'} has no " in cli("check", f"{name}:other", code=2).err
