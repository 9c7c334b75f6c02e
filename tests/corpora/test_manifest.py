import csv
import io
import random
import unicodedata

import pytest

from ssl_ser.corpora.manifest import read_manifest
from ssl_ser.errors import InputError

CLEAN = "path,label,speaker,arousal\nsub/a.wav,Müde,03,1.5\nsub/é b.wav,None,3,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a.wav", "é b.wav"):
        (tmp_path / "sub" / name).touch()

    def run(text, encoding="utf-8"):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "m.csv")

    return run


def test_identifiers_and_labels_stay_text(read, tmp_path):
    assert [(own.path, own.label, own.speaker, own.targets) for own in read(CLEAN)] == [
        (str(tmp_path / "sub/a.wav"), "Müde", "03", {"arousal": "1.5"}),
        (str(tmp_path / "sub/é b.wav"), "None", "3", {}),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n").replace(",", ";"),
        CLEAN.replace("\n", "\r").replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        "sep=,\nAudio\nExported today,,,\n\n" + CLEAN.replace("\n", ",\n,,,\n\n"),
        CLEAN.replace("path,label,speaker,arousal", "File Name,EMOTION,Speaker-ID,Arousal"),
        CLEAN + CLEAN,
    ],
)
def test_files_as_people_save_them(read, text, encoding):
    assert read(text, encoding) == read(CLEAN)


def test_decomposed_accents_find_the_file(read):
    assert read(unicodedata.normalize("NFD", CLEAN))[1].path == read(CLEAN)[1].path


def test_votes_spans_splits_and_speaker_case(read):
    first, second = read("file;start;end;split;votes_sad;spk\nsub/a.wav;0;1,5;Dev;3;Ann\nsub/a.wav;1,5;2;TEST;;ann\n")
    assert (first.start, first.end, first.split, first.votes) == (0, 1.5, "validation", {"sad": 3})
    assert (second.start, second.split, second.votes, second.speaker) == (1.5, "test", {}, first.speaker)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("sub/a.wav,sad,1\n", "no header row"),
        ("path,label\n", "no rows"),
        ("path,file,label\nsub/a.wav,x,sad\n", "columns path and file could each be the path"),
        ("path,label,Label\nsub/a.wav,x,sad\n", "more than one column named label"),
        ("title\n\npath,label\nsub/a.wav,sad\nsub/gone.wav,sad\n", "line 5: .*gone.wav"),
        ("path,label\n,sad\n", "line 2: the path is empty"),
        ("path,label\nsub/a.wav,sad\nsub/a.wav,happy\n", "line 3: .* also on line 2"),
        ("path,arousal\nsub/a.wav,1,5\n", "line 2: it has 3 cells"),
        ('path,label\nsub/a.wav,"sad\nsub/b.wav,happy\n', "line 2 opens a quote"),
        ("path,split\nsub/a.wav,later\n", "line 2: the split is 'later'"),
        ("path,start,end\nsub/a.wav,2,1\n", "not after the start"),
        ("path,start\nsub/a.wav,soon\n", "start is 'soon'"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_read_back(read, tmp_path, seed):
    rng = random.Random(seed)
    labels = ["".join(rng.choices("ab,;|\"'é怒 0", k=5)).strip() or "x" for _ in range(6)]
    rows = [{"path": "sub/a.wav", "label": label, "start": i} for i, label in enumerate(labels)]
    stream = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(stream, rng.sample(list(rows[0]), 3), delimiter=rng.choice(",;\t|"), quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    assert [own.label for own in read(stream.getvalue(), rng.choice(["utf-8", "utf-8-sig", "utf-16"]))] == labels
