"""Manifests in other formats than delimited text, descriptions, and paths as people write them."""

import json
import random
import zipfile
from datetime import timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssl_ser.corpora import records
from ssl_ser.corpora.columns import parse_time
from ssl_ser.corpora.manifest import read_manifest
from ssl_ser.errors import InputError
from ssl_ser.storage import write_csv
from tests.files import touch, write


@pytest.fixture
def read(tmp_path):
    touch(tmp_path, "clips/a.wav", "clips/b.wav")

    def run(table, description=""):
        path = write(tmp_path / "m.csv", table)
        return read_manifest(write(tmp_path / "d.yaml", f"manifest: m.csv\n{description}") if description else path)

    return run


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("seed", range(8))
def test_every_format_reads_alike(read, tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        {
            "path": "clips/a.wav",
            "label": rng.choice(["None", "NA", "怒", "-sad", "@home", "a,b", 'so "so"']),
            "speaker": rng.choice(["03", "3", "+44", "Zoë"]),
            "start": i + rng.choice([0, 0.25]),
            "arousal": rng.choice([None, 2, -1.5]),
        }
        for i in range(6)
    ]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    write_csv(tmp_path / "guarded.csv", grid)
    write(tmp_path / "m.jsonl", "\n\n".join(map(json.dumps, rows)))
    write(tmp_path / "list.json", json.dumps(rows, indent=1))
    write(tmp_path / "by_id.json", json.dumps(dict(enumerate(rows))))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "m.parquet")
    workbook(tmp_path / "m.xlsx", notes=[["Rated in May"]], clips=[["Audio"], [], *([None, *row] for row in grid)])
    for name in ("guarded.csv", "m.jsonl", "list.json", "by_id.json", "m.parquet", "m.xlsx"):
        found = [(own.label, own.speaker, own.start, own.number("arousal")) for own in read_manifest(tmp_path / name)]
        assert found == [tuple(row.values())[1:] for row in rows], name


def test_workbooks_with_merged_cells_errors_and_several_sheets(read, tmp_path):
    header = ["file", "speaker", "start"]
    rows = [header, ["clips/a.wav", 3, timedelta(seconds=61.5)], ["clips/b.wav", None, 2]]
    book = workbook(tmp_path / "m.xlsx", May=rows, June=[header, ["clips/a.wav", 4, "#DIV/0!"]])
    book["May"].merge_cells("B2:B3")
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match=r"sheets May, June.* sheet: May"):
        read_manifest(tmp_path / "m.xlsx")
    found = read_manifest(write(tmp_path / "d.yaml", "manifest: m.xlsx\nsheet: may"))
    assert [(own.speaker, own.start, own.line) for own in found] == [("3", 61.5, 2), ("3", 2, 3)]
    with pytest.raises(InputError, match="line 2: start is '#div/0!'"):
        read_manifest(write(tmp_path / "d.yaml", "manifest: m.xlsx\nsheet: June"))


def test_an_opendocument_sheet(read, tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("path", "clips/b.wav"))
    with zipfile.ZipFile(tmp_path / "m.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Clips">{rows}</table:table>')
    assert read_manifest(tmp_path / "m.ods") == read("path\nclips/b.wav")


def test_parquet_as_the_datasets_library_writes_it(read, tmp_path):
    table = pa.Table.from_pylist([{"audio": {"path": "clips/a.wav", "bytes": None}, "label": 1}])
    features = {"info": {"features": {"label": {"names": ["calm", "sad"]}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "m.parquet")
    assert [own.label for own in read_manifest(tmp_path / "m.parquet")] == ["sad"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PAR1 cut", "not a readable Parquet"),
        (b"PK\x03\x04 cut", "not a readable workbook"),
        (b'{"path": "a.wav"}\n{"path": ', "line 2 is not valid JSON"),
        (b"path\n" + b"a.wav\n" * 12, "more than 10 rows"),
    ],
)
def test_broken_and_oversized_files(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(records, "MAX_ROWS", 10)
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path / "m")


@pytest.mark.parametrize(
    ("table", "description"),
    [
        ("path,start_ms,End (ms)\nclips/a.wav,61500,63000", ""),
        ("path,start,end\nclips/a.wav,61500,63000", "time_unit: ms"),
        ("path,start,end\n,ms,[s]\nclips/a.wav,61500,63\nTotal,,63", ""),
        ("path,start,end\nclips/a.wav,0 days 00:01:01.500000,1:03", ""),
        ("path,start,end\nclips/a.wav,61.5 s,63000ms", ""),
        ("audio_filepath,offset,duration\nclips/a.wav,61.5,1.5", ""),
        ("path,onset,offset\nclips/a.wav,61.5,63", ""),
        ("Take,From,To\na.wav,61.5,63", "root: clips\ncolumns: {path: take, start: From, end: To}"),
    ],
)
def test_spans_in_any_unit(read, table, description):
    assert [(own.start, own.end) for own in read(table, description)] == [(61.5, 63)]


def test_random_times_read_back():
    for milliseconds in random.Random(0).sample(range(10**8), 300):
        seconds = milliseconds / 1000
        clock = f"{milliseconds // 60000}:{seconds % 60:06.3f}"
        forms = (str(timedelta(seconds=seconds)), clock, f"{seconds:,.3f}", f"{milliseconds} ms")
        assert {parse_time("start", form, 1) for form in forms} == {seconds}


@pytest.mark.parametrize(
    "written", ["clips/A.WAV", "Clips/a", "a.wav", "C:\\Users\\Zoë\\study\\clips\\a.wav", "/gone/clips/a.wav"]
)
def test_paths_as_people_write_them(read, tmp_path, written):
    assert read(f"path\n{written}")[0].path == str(tmp_path / "clips/a.wav")


@pytest.mark.parametrize("written", ["a.wav", "third/a.wav", "C:\\one\\clips\\a.wav\nC:\\two\\clips\\a.wav"])
def test_a_path_is_never_guessed_between_candidates(read, tmp_path, written):
    touch(tmp_path, "second/a.wav")
    with pytest.raises(InputError, match=r"line 2: .* no such file"):
        read(f"path\n{written}")


def test_channels_and_raw_audio(read):
    found = read("path,channel,raw\nclips/a.wav,Left,\nclips/a.wav,1,ulaw:8000\nclips/b.wav,,", "raw: alaw:8000")
    assert [(own.channel, own.raw) for own in found] == [(0, "alaw:8000"), (1, "ulaw:8000"), (None, "alaw:8000")]
    (domain,) = read("path,channel\nclips/a.wav,phone")
    assert (domain.channel, domain.targets) == (None, {"channel": "phone"})


def test_raters_need_a_rule(read):
    table = "path,rater,label,arousal\nclips/a.wav,1,sad,1\nclips/a.wav,2,sad,\nclips/a.wav,3,calm,4\n"
    with pytest.raises(InputError, match=r"line 3: .* also on line 2.* `raters: vote`"):
        read(table)
    (long,) = read(table + "clips/a.wav,3,calm,4", "raters: vote")
    (wide,) = read("path,Ann,Ben,Cy,arousal\nclips/a.wav,sad,sad,calm,2.5", "columns:\n\tlabel: [Ann, Ben, Cy]")
    assert long == wide and (long.votes, long.targets) == ({"sad": 2, "calm": 1}, {"arousal": "2.5"})


def test_a_pattern_supplies_what_a_manifest_lacks(read):
    found = read("path,label\nclips/a.wav,sad\nclips/b.wav,calm", "pattern: clips/{speaker}.wav")
    assert [(own.speaker, own.label) for own in found] == [("a", "sad"), ("b", "calm")]


@pytest.mark.parametrize(
    ("table", "description", "message"),
    [
        ("path\nclips/a.wav", "time_units: ms", "no setting 'time_units'. Write time_unit"),
        ("path\nclips/a.wav", "time_unit: frames", "Choose from: s, "),
        ("path\nclips/a.wav", "columns: {label: Mood}", "no column named mood. Its columns are path"),
        ("path\nclips/a.wav", "scales: {arousal: [1]}", "Write it like scales"),
        ("path\nclips/a.wav", "scales: {arousal: [1, 5]}", "has no such column"),
        ("path\nclips/a.wav", "pattern: {label}/*", "Put quotes around a pattern"),
        ("path;start_ms\nclips/a.wav;1,500", "", "may or may not be thousands"),
        ("path,start,end\nclips/a.wav,NaN,4", "", "an end but no start"),
    ],
)
def test_mistakes_are_named(read, table, description, message):
    with pytest.raises(InputError, match=message):
        read(table, description)


def test_columns_from_pandas_times_from_elan_and_a_windows_address(read, tmp_path):
    columns = {"path": {"0": "clips/a.wav", "1": "clips/b.wav"}, "label": {"0": "sad", "1": "calm"}}
    assert read_manifest(write(tmp_path / "m.json", json.dumps(columns))) == read(
        "path,label\nclips/a.wav,sad\nclips/b.wav,calm"
    )
    (found,) = read("path,Begin Time - ss.msec,End Time - ss.msec\nfile:///C:/my%20work/clips/a.wav,1.5,2.25")
    assert (found.path, found.start, found.end) == (str(tmp_path / "clips/a.wav"), 1.5, 2.25)
