"""Against a server of the test's own, on the loopback address."""

import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ssl_ser.corpora import archives
from ssl_ser.corpora.downloads import DOWNLOADS
from tests.files import listed


def zipped(*names):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, bytes(100_000))
    return stream.getvalue()


def tarred(*names, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "../.."
            archive.addfile(member)
    return stream.getvalue()


@pytest.fixture
def offer(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    monkeypatch.setenv("SSL_SER_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/archive"
        for name, entry in DOWNLOADS.items():
            monkeypatch.setitem(DOWNLOADS, name, replace(entry, url=url))

        def run(name, content):
            (served / "archive").write_bytes(content)
            DOWNLOADS[name] = replace(DOWNLOADS[name], checksum=f"sha256:{hashlib.sha256(content).hexdigest()}")
            return served / "archive"

        yield run
        server.shutdown()


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_a_corpus_is_fetched_once_and_then_known_by_name(offer, cli, tmp_path):
    archive = offer("emodb", zipped("emodb/wav/03a01Fa.wav"))
    (tmp_path / "data/.emodb.partial/unpacked").mkdir(parents=True)
    (tmp_path / "data/.emodb.partial/unpacked/killed.wav").touch()
    assert "CC BY 4.0" in cli("download", "EmoDB").err
    assert listed("emodb", "label") == [("happy",)] and files(tmp_path / "data") == ["emodb/emodb/wav/03a01Fa.wav"]
    archive.rename(tmp_path / "copy.zip")
    assert "already there" in cli("download", "emodb").err
    cli("download", "emodb", "--source", "copy.zip", "--output_dir", "mine")
    assert files(tmp_path / "mine") == files(tmp_path / "data") and (tmp_path / "copy.zip").exists()


def test_subsets_join_one_folder(offer, cli):
    for subset, speaker in (("dev-clean", 1), ("test-clean", 2)):
        offer(f"librispeech/{subset}", tarred(f"LibriSpeech/{subset}/{speaker}/7/{speaker}-7-0.flac"))
        cli("download", f"librispeech/{subset}")
    assert listed("librispeech", "speaker") == [("1",), ("2",)]


def test_failures_leave_nothing(offer, cli, tmp_path):
    assert "Cannot fetch" in cli("download", "emodb", code=2).err
    offer("emodb", zipped("a.wav")).write_text("<html>Sign in</html>")
    assert "checksum" in cli("download", "emodb", code=2).err
    assert "from their makers" in cli("download", "iemocap", code=2).err
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: zipped("a.wav", "../../../out.wav"), "outside its folder"),
        (lambda _: zipped("..\\..\\out.wav"), "outside its folder"),
        (lambda folder: tarred(str(folder / "out.wav")), "outside its folder"),
        (lambda _: tarred("up", kind=tarfile.SYMTYPE), "is a link"),
        (lambda _: tarred("up", kind=tarfile.LNKTYPE), "is a link"),
        (lambda _: zipped("a", "b", "c"), "holds more than"),
        (lambda _: bytes(400_000), "The archive is over"),
        (lambda _: b"neither kind", "was not unpacked"),
    ],
)
def test_archives_stay_in_bounds(offer, cli, tmp_path, monkeypatch, make, message):
    monkeypatch.setattr(archives, "MAX_BYTES", 250_000)
    offer("emodb", make(tmp_path))
    assert message in cli("download", "emodb", code=2).err
    assert files(tmp_path) == ["served/archive"]
