import hashlib
import io
import json
import shutil
import sqlite3
import zipfile
from datetime import timedelta

import msgspec
import numpy as np
import pytest

from stillyou.engines.manifest import OPENCV
from stillyou.errors import StillyouError
from stillyou.faces.photos import encode
from stillyou.gallery import cases, dates
from stillyou.gallery.database import Gallery

NAME = "Name-of-the-person"


@pytest.fixture
def sighted(stillyou, enrol, data):
    enrol("a", name=NAME, born="1990-05-01")
    enrol("b")
    (sighting,) = stillyou("search", "--json", data / "clips" / "person-a-yes.mkv").lines
    return sighting


def test_the_gallery_is_private_versioned_and_in_wal_mode(gallery, home):
    assert (gallery.value("PRAGMA journal_mode"), gallery.value("PRAGMA user_version")) == ("wal", 4)
    assert not any(path.stat().st_mode & 0o077 for path in (home, *home.glob("gallery.db*")))
    gallery.execute("PRAGMA user_version = 99")
    with pytest.raises(StillyouError, match="newer stillyou"):
        Gallery(home)


@pytest.mark.parametrize("statement", ["DELETE FROM audit", "UPDATE audit SET actor = ''"])
def test_the_audit_log_is_append_only(gallery, statement):
    gallery.audit("view", "A")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        gallery.execute(statement)


def test_closing_asks_and_then_erases_every_byte(stillyou, sighted, gallery, home, monkeypatch):
    own = "photo_id = 1"
    blobs = [
        gallery.value(f"SELECT embedding FROM templates WHERE {own}"),
        gallery.value("SELECT png FROM photos WHERE id = 1"),
        *(row[0] for row in gallery.execute("SELECT content FROM evidence")),
    ]
    traces = [NAME.encode(), b"1990-05-01", *(blob[-64:-32] for blob in blobs)]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    assert stillyou("cases", "close", "a").status == 1
    assert cases.get(gallery, "a").photos == 1

    assert stillyou("cases", "close", "a", "--yes").status == 0
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert not [trace for trace in traces if trace in stored]
    assert [case["case"] for case in stillyou("cases", "list", "--json").lines] == ["b"]
    actions = [row[0] for row in gallery.execute("SELECT action FROM audit WHERE case_ref = 'a'")]
    assert actions == ["enrol", "sighting", "close"]


def test_show_and_export_hold_the_sighting(stillyou, sighted, tmp_path):
    assert stillyou("cases", "show", "a", "--json").lines[0]["sightings"] == [sighted]
    assert NAME in stillyou("cases", "show", "a").out
    assert stillyou("cases", "export", "a", "--out", tmp_path / "a.zip").status == 0
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert json.loads(archive.read("case.json"))["sightings"] == [sighted]
        assert {"photos/1.png", "sightings/1/scene.jpg", "sightings/1/face-1.jpg"} <= set(archive.namelist())
        for digest, name in map(str.split, archive.read("SHA256SUMS").decode().splitlines()):
            assert hashlib.sha256(archive.read(name)).hexdigest() == digest
    assert stillyou("cases", "export", "a", "--out", tmp_path / "a.zip").status == 2


def test_dropping_a_photo_erases_its_sightings(stillyou, sighted):
    assert stillyou("cases", "drop-photo", "b", sighted["photo"], "--yes").status == 1
    (case,) = stillyou("cases", "drop-photo", "a", sighted["photo"], "--yes", "--json").lines
    assert (case["photos"], case["sightings"]) == (0, 0)


def test_a_case_gives_notice_before_it_expires(stillyou, enrol, photo):
    enrol("a", expires=str(dates.today() + timedelta(10)))
    assert "about to expire: a" in stillyou("search", photo["a"]).err


def test_an_expired_case_is_not_searched_for_until_extended(stillyou, enrol, gallery, photo):
    enrol("ab")
    gallery.execute("UPDATE cases SET expires = '2020-01-01' WHERE ref = 'a'")
    done = stillyou("search", "--json", photo["a"])
    assert done.lines == [] and "expired" in done.err
    stillyou("enroll", "--case", "a", "--expires", dates.today())
    assert len(stillyou("search", "--json", photo["a"]).lines) == 1


def test_a_gallery_refuses_another_pack_until_reindexed(stillyou, enrol, pack, photo, tmp_path):
    enrol("a")
    other = shutil.copytree(pack.location, tmp_path / "other", copy_function=shutil.copyfile)
    other.chmod(0o700)
    (other / "pack.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(OPENCV, name="other")))
    refused = stillyou("search", "--pack", other, photo["a"])
    assert refused.status == 2 and "cases reindex" in refused.err
    assert stillyou("cases", "reindex", "--pack", other).status == 0
    assert len(stillyou("search", "--json", "--pack", other, photo["a"]).lines) == 1


def test_templates_of_older_weights_are_remade_unasked(stillyou, enrol, gallery, photo):
    enrol("a")
    before = gallery.value("SELECT embedding FROM templates")
    gallery.execute("UPDATE templates SET weights = 'older', embedding = zeroblob(512)")
    assert len(stillyou("search", "--json", photo["a"]).lines) == 1
    assert gallery.value("SELECT embedding FROM templates") == before


def test_a_photo_that_new_weights_cannot_read_is_named_and_hides_no_other_case(stillyou, enrol, gallery, photo):
    enrol("ab")
    gallery.execute("UPDATE templates SET weights = 'older'")
    gallery.execute("UPDATE photos SET png = ? WHERE id = 1", encode(np.zeros((200, 200, 3), np.uint8), lossless=True))
    assert stillyou("cases", "reindex").status == 1
    for _ in range(2):
        done = stillyou("search", "--json", photo["b"])
        assert [line["case"] for line in done.lines] == ["b"] and "case a: photo 1 is not searched for" in done.err
    assert stillyou("enroll", "--case", "a", photo["d"]).status == 0
    assert stillyou("cases", "drop-photo", "a", 1, "--yes").status == 0
    assert "not searched for" not in stillyou("search", photo["b"]).err


def test_users_text_stays_text(stillyou, portrait):
    ref, name = "x'); DROP TABLE cases;--", "[bold]:smile:[/]"
    stillyou("enroll", "--case", ref, "--name", name, portrait(0))
    listed = stillyou("cases", "list").out
    assert ref in listed and name in listed
    assert stillyou("enroll", "--case", "\x1b[2J", portrait(0)).status == 2
