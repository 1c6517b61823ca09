import errno
import fcntl
import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from regionsvm.data import download
from regionsvm.errors import UserError


def archive(name, kind=tarfile.REGTYPE):
    member, buffer = tarfile.TarInfo(name), io.BytesIO()
    member.type, member.linkname = kind, "other"
    member.size = 5 if kind == tarfile.REGTYPE else 0
    with tarfile.open(fileobj=buffer, mode="w") as file:
        file.addfile(member, io.BytesIO(b"hello"))
    return buffer.getvalue()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Two addresses on loopback, each of which can be given a fault."""
    site = SimpleNamespace(files={}, faults={}, requests=[], cache=tmp_path / "cache")

    def publish(name, content):
        site.files[name], download.ARCHIVES[name] = content, hashlib.md5(content).hexdigest()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            _, address, name = self.path.split("/")
            content, fault = site.files[name], site.faults.get(address)
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"cut": content[:600], "altered": content[::-1]}.get(fault, content))

    server = HTTPServer(("127.0.0.1", 0), Handler)
    addresses = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("first", "second")]
    monkeypatch.setattr(download, "ADDRESSES", addresses)
    monkeypatch.setattr(download, "ARCHIVES", {})
    monkeypatch.setenv("REGIONSVM_DATA", str(site.cache))
    monkeypatch.setenv("no_proxy", "*")
    site.publish = publish
    for name in "ab":
        publish(f"{name}.tar", archive(f"VOCdevkit/VOC2007/{name}.txt"))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield site
    server.shutdown()
    server.server_close()


def unpacked(tree):
    return {path.name: path.read_text() for path in (tree / "VOC2007").iterdir()}


def test_the_archives_are_fetched_once(site):
    assert unpacked(download.fetch_voc2007()) == {"a.txt": "hello", "b.txt": "hello"}
    assert download.fetch_voc2007(may_download=False) == site.cache / "VOCdevkit"
    assert site.requests == ["/first/a.tar", "/first/b.tar"]


@pytest.mark.parametrize("fault", ["missing", "cut", "altered"])
def test_the_second_address_stands_in(site, fault):
    site.faults["first"] = fault
    assert len(unpacked(download.fetch_voc2007())) == 2


def test_failure_names_each_cause_and_the_ways_out(site):
    site.faults.update(first="missing", second="cut")
    with pytest.raises(UserError, match=r"(?s)Not Found.*Incomplete.*cache.*data=PATH.*data=demo"):
        download.fetch_voc2007()
    assert {path.name for path in site.cache.iterdir()} <= {".lock"}


def test_a_dry_run_downloads_nothing(site):
    with pytest.raises(UserError, match="snakemake --cores 1 data"):
        download.fetch_voc2007(may_download=False)
    assert not site.requests


def test_archives_copied_by_hand_are_checked_and_used(site):
    site.cache.mkdir()
    (site.cache / "a.tar").write_bytes(site.files["a.tar"])
    (site.cache / "b.tar").write_bytes(b"half")
    with pytest.raises(UserError, match=r"b\.tar has the wrong checksum"):
        download.fetch_voc2007()
    (site.cache / "b.tar").write_bytes(site.files["b.tar"])
    assert len(unpacked(download.fetch_voc2007())) == 2
    assert not site.requests


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("VOCdevkit/../outside", tarfile.REGTYPE),
        ("outside", tarfile.REGTYPE),
        ("VOCdevkit/link", tarfile.SYMTYPE),
    ],
)
def test_only_plain_files_inside_the_tree_are_unpacked(site, name, kind):
    site.publish("b.tar", archive(name, kind))
    with pytest.raises(UserError, match="refused to unpack"):
        download.fetch_voc2007()
    assert {path.name for path in site.cache.iterdir()} <= {".lock", "a.tar", "b.tar"}


def test_a_full_disk_loses_no_download(site, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(Path, "write_bytes", full)
        download.fetch_voc2007()
    assert len(unpacked(download.fetch_voc2007())) == 2
    assert len(site.requests) == 2


def test_a_download_that_runs_on_is_ended(site, monkeypatch):
    monkeypatch.setattr(download, "_MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(UserError, match="could not be downloaded"):
        download.fetch_voc2007()
    assert {path.name for path in site.cache.iterdir()} <= {".lock"}


def test_no_lock_is_needed_and_leftovers_are_removed(site, monkeypatch):
    def unsupported(file, operation):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    (site.cache / ".partial-killed").mkdir(parents=True)
    assert len(unpacked(download.fetch_voc2007())) == 2
    assert {path.name for path in site.cache.iterdir()} == {".lock", "a.tar", "b.tar", "VOCdevkit"}
