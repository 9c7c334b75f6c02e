import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.signal import welch

from ssl_ser.corpora import demo
from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.data.audio import read_audio
from ssl_ser.errors import InputError
from tests.files import record, touch


def facts(spec):
    return [(own.speaker, own.label, dict(own.targets)) for own in read_corpora([spec])[0]]


def test_emodb_letters_are_german(tmp_path, monkeypatch):
    touch(tmp_path / "emodb/wav", "03a01Fa.wav", "16b10Ab.flac", "._03a01Fa.wav", "notes.txt", "odd.wav")
    monkeypatch.setenv("SSL_SER_DATA", str(tmp_path))
    assert facts("EmoDB") == [
        ("03", "happy", {"sex": "male", "language": "de", "fold": "03"}),
        ("16", "fearful", {"sex": "female", "language": "de", "fold": "16"}),
    ]


def test_ravdess_keeps_one_copy_of_speech(tmp_path):
    name = "03-01-05-02-01-02-07"
    touch(tmp_path, f"Actor_07/{name}.wav", f"copy/Actor_07/{name}.wav", f"{name}.mp3", "03-02-05-02-01-02-07.wav")
    assert facts(f"ravdess:{tmp_path}") == [
        ("07", "angry", {"sex": "male", "intensity": "strong", "language": "en", "fold": "3"})
    ]
    assert read_corpora([f"ravdess:{tmp_path}"])[0][0].path == str(tmp_path / f"Actor_07/{name}.wav")


def test_crema_d_takes_the_votes_on_the_voice(tmp_path):
    touch(tmp_path, "AudioWAV/1001_IEO_HAP_LO.ogg", "AudioWAV/1040_ITH_SAD_X.wav", "processedResults/x")
    (tmp_path / "VideoDemographics.csv").write_text('"ActorID","Age","Sex"\n1001,51,"Male"\n')
    (tmp_path / "processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName","meanEmoResp"\n'
        '"100002",0,0,0,3,6,0,"1001_IEO_HAP_LO",62\n"200002",9,0,0,0,0,0,"1001_IEO_HAP_LO",1\n'
    )
    rated, bare = read_corpora([f"crema-d:{tmp_path}"])[0]
    assert rated.votes == {"angry": 0, "disgusted": 0, "fearful": 0, "happy": 3, "neutral": 6, "sad": 0}
    assert rated.targets == {"sex": "male", "intensity": "low", "rated_intensity": "62", "language": "en", "fold": "1"}
    assert (rated.label, bare.label, bare.votes) == ("happy", "sad", {})


def test_manifests_of_one_name_get_distinct_names(tmp_path):
    for name in "ab":
        touch(tmp_path, f"{name}/x.wav")
        (tmp_path / name / "labels.csv").write_text("path\nx.wav\n")
    specs = [str(tmp_path / name / "labels.csv") for name in "ab"]
    assert [own[0].corpus for own in read_corpora(specs)] == ["a/labels", "b/labels"]
    with pytest.raises(InputError, match="given twice"):
        read_corpora([specs[0], str(tmp_path / "b/../a/labels.csv")])


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    touch(tmp_path, "a/x.WAV", "__MACOSX/a/x.wav")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [own.path for own in read_corpora([str(tmp_path)])[0]] == [str(tmp_path / "a/x.WAV")]


def test_the_demo_is_seeded(tmp_path):
    demo.write_demo(demo.TARGET, tmp_path / "again")
    for own in demo.read_demo(demo.TARGET)[::20]:
        assert np.array_equal(read_audio(own.path), read_audio(tmp_path / "again" / own.path.rsplit("/", 1)[1]))


def test_demo_speakers_emotions_and_channels_differ():
    def power(name, low, high, **wanted):
        chosen = [own for own in demo.read_demo(name) if all(own.column(k) == v for k, v in wanted.items())]
        return np.mean([welch(read_audio(own.path), 16000, nperseg=1600)[1][low // 10 : high // 10] for own in chosen])

    assert power(demo.SOURCE, 0, 8000, label="angry") > 5 * power(demo.SOURCE, 0, 8000, label="sad")
    assert power(demo.SOURCE, 80, 140, sex="male") > 5 * power(demo.SOURCE, 80, 140, sex="female")
    assert power(demo.SOURCE, 60, 180) > 5 * power(demo.TARGET, 60, 180)


def test_parquet_that_holds_audio_is_a_corpus(tmp_path, cli):
    record(tmp_path, "0.wav", "1.wav")
    rows = [{"audio": (tmp_path / f"{i}.wav").read_bytes(), "label": "sad", "speaker": str(i)} for i in range(2)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "packed.parquet")
    assert "packed: 2 readable clips of 2" in cli("check", "packed.parquet").out
