import io
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from stillyou.errors import InputError
from stillyou.faces import photos
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import cases, enrolment
from stillyou.gallery.cases import Details
from stillyou.gallery.enrolment import Enroller
from stillyou.trainer.datasets import Dataset


@pytest.fixture
def enroller(gallery, models):
    return Enroller(gallery, models)


def saved(image, path, *arguments, **options):
    image.save(path, *arguments, **options)
    return path


def with_orientation(image, path, orientation):
    exif = Image.Exif()
    exif[0x112] = {6: 8, 8: 6}.get(orientation, orientation)  # the others undo themselves
    image.info["exif"] = exif.tobytes()
    stored = ImageOps.exif_transpose(image)
    exif[0x112] = orientation
    return saved(stored, path, "JPEG", exif=exif, quality=95)


SAVED_AS = {
    **{f"exif {n}": lambda i, p, n=n: with_orientation(i, p, n) for n in range(2, 9)},
    **{f"turned {d}": lambda i, p, d=d: saved(i.rotate(d, expand=True), p, "PNG") for d in (90, 180, 270)},
    **{kind: lambda i, p, kind=kind: saved(i, p, kind, quality=90) for kind in ("HEIF", "AVIF", "WEBP", "MPO")},
    **{mode: lambda i, p, mode=mode: saved(i.convert(mode), p, "TIFF") for mode in ("L", "RGBA", "CMYK")},
    "palette": lambda i, p: saved(i.quantize(), p, "PNG"),
    "16-bit": lambda i, p: saved(Image.fromarray(np.asarray(i.convert("L")).astype(np.uint16) * 257), p, "PNG"),
    "10-bit": lambda i, p: saved(Image.fromarray(np.asarray(i.convert("L")).astype(np.uint16) * 4), p, "PNG"),
    "huge": lambda i, p: saved(i.resize((i.width * 25, i.height * 25)), p, "JPEG"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_photo_as_people_save_it_gives_the_same_template(enroller, portrait, tmp_path, how):
    variant = SAVED_AS[how](Image.open(portrait(3)).convert("RGB"), tmp_path / "photo.jpg")
    assert enroller.check(variant).embedding @ enroller.check(portrait(3)).embedding > 0.85


def test_a_photo_as_a_phone_saves_it_gives_the_upright_jpegs_template(enroller, portrait, tmp_path):
    """Of 24 million pixels, stored on its side: a JPEG with an EXIF tag, and a HEIC in tiles."""
    upright = Image.open(portrait(3)).convert("RGB").resize((4284, 5712))
    expected = enroller.check(saved(upright, tmp_path / "upright.jpg", quality=95)).embedding
    jpeg = with_orientation(upright, tmp_path / "phone.jpg", 6)
    fast = {"preset": "ultrafast"}
    heic = saved(Image.open(jpeg), tmp_path / "phone.heic", quality=70, tile_size=512, enc_params=fast)
    assert b"grid" in heic.read_bytes()[:20_000]
    assert all(enroller.check(path).embedding @ expected > 0.97 for path in (jpeg, heic))


def test_too_many_faces_or_rows_are_refused(stillyou, photo, tmp_path, monkeypatch):
    (tmp_path / "many.csv").write_text("case,photo\n" + "A,a.jpg\n" * 200_001)
    assert "over the limit of 200,000" in stillyou("enroll", "--csv", tmp_path / "many.csv").err
    monkeypatch.setattr("stillyou.gallery.choosing.MAX_FACES", 1)
    Image.fromarray(np.hstack([np.asarray(Image.open(photo[case])) for case in "ab"])).save(tmp_path / "two.png")
    assert "2 faces are over the limit" in stillyou("enroll", "--case", "A", "--face", 1, tmp_path / "two.png").err


def test_tight_crops_are_ordinary_photos(enroller, data, tmp_path):
    utkface, refusals = Dataset(data, "utkface"), []
    for row in utkface.table(split="val")[::25]:
        (tmp_path / "crop").write_bytes(utkface.content(row["file"]))
        try:
            assert not enroller.check(tmp_path / "crop").notices
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) <= 3, refusals


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: Image.new("RGB", image.size, "grey"), "no face"),
        (lambda image: ImageOps.expand(image.resize((66, 80)), 60), "too small"),
        (lambda image: image.filter(ImageFilter.GaussianBlur(5)), "too blurred"),
    ],
)
def test_an_unsafe_photo_is_refused_and_nothing_is_enrolled(stillyou, gallery, portrait, tmp_path, spoil, reason):
    bad = saved(spoil(Image.open(portrait(3))), tmp_path / "bad.png")
    done = stillyou("enroll", "--case", "A", portrait(3), bad)
    assert done.status == 1 and reason in done.err
    assert not cases.everyone(gallery)


def test_a_failure_midway_leaves_nothing(enroller, gallery, portrait, monkeypatch):
    def full_disk(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(enrolment, "add_template", full_disk)
    with pytest.raises(sqlite3.OperationalError):
        enroller.enrol(Details("A"), [enroller.check(portrait(0))])
    assert [gallery.value(f"SELECT count(*) FROM {table}") for table in ("cases", "photos", "audit")] == [0, 0, 0]


def test_several_faces_are_numbered_and_the_other_is_not_stored(
    stillyou, gallery, enroller, models, portrait, tmp_path
):
    pair = np.hstack([photos.read_photo(portrait(number))[:, 50:175] for number in (1, 3)])
    path = saved(Image.fromarray(pair), tmp_path / "two.png")
    refused = stillyou("enroll", "--case", "A", path)
    assert refused.status == 1 and "2 faces" in refused.err and "--face N" in refused.err
    assert "no face 3" in stillyou("enroll", "--case", "A", "--face", 3, path).err
    assert stillyou("enroll", "--case", "A", "--face", 2, path).status == 0
    template = np.frombuffer(gallery.value("SELECT embedding FROM templates"), "<f4")
    assert template @ enroller.check(portrait(3)).embedding > 0.8
    assert len(models.find(RgbPicture(photos.decode(gallery.value("SELECT png FROM photos")))).sure) == 1


def test_someone_else_and_someone_already_enrolled_are_noticed(stillyou, photo, portrait):
    assert stillyou("enroll", "--case", "A", photo["a"]).err == ""
    assert "someone else" in stillyou("enroll", "--case", "A", portrait(0)).err
    assert "already enrolled, as case A" in stillyou("enroll", "--case", "B", photo["a"]).err


def test_a_mistyped_reference_does_not_overwrite_a_case(stillyou, portrait):
    stillyou("enroll", "--case", "A", "--born", "1990-05-01", portrait(0))
    assert stillyou("enroll", "--case", "A", "--born", "1971", portrait(1)).status == 1
    assert stillyou("enroll", "--case", "A", "--taken", "1980", portrait(1)).status == 1
    assert stillyou("enroll", "--case", "A", "--born", "1990-05-02").status == 0
    assert [(c["born"], c["photos"]) for c in stillyou("cases", "list", "--json").lines] == [("1990-05-02", 1)]


def test_a_csv_reports_each_bad_row_and_doubles_nothing(stillyou, portrait, tmp_path):
    rows = [
        f"A,{portrait(0)},,1990-05-01,2019",
        "B,missing.jpg",
        f"C,{portrait(1)},,03/04/1990",
        f",{portrait(1)}",
        f"D,{portrait(2)},,2001,1999",
        f"E,{portrait(3)}",
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["case,photo,name,born,taken,expires", *rows]))
    for _ in range(2):
        done = stillyou("enroll", "--csv", tmp_path / "cases.csv")
        errors = [line for line in done.err.splitlines() if line.startswith("error")]
        causes = {3: "no such file", 4: "ambiguous", 5: "empty", 6: "older than the birth"}
        assert done.status == 1
        assert all(
            f"line {n}:" in error and cause in error for error, (n, cause) in zip(errors, causes.items(), strict=True)
        )
        assert [(c["case"], c["photos"]) for c in stillyou("cases", "list", "--json").lines] == [("A", 1), ("E", 1)]


def test_a_picture_past_the_limit_is_refused_unread(tmp_path):
    content = io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(content, "PNG")
    (tmp_path / "vast.png").write_bytes(content.getvalue()[:200])
    with pytest.raises(InputError, match="over the limit"):
        photos.read_photo(tmp_path / "vast.png")


def test_enroll_runs_as_a_script(stillyou, portrait):
    script = Path(__file__).parents[1] / "tools" / "enroll.py"
    subprocess.run([sys.executable, script, "--case", "A", portrait(0)], check=True)
    assert len(stillyou("cases", "list", "--json").lines) == 1


def test_a_csv_does_not_bring_a_closed_case_back(stillyou, portrait, tmp_path):
    (tmp_path / "cases.csv").write_text(f"case,photo\nA,{portrait(0)}")
    stillyou("enroll", "--csv", tmp_path / "cases.csv")
    stillyou("cases", "close", "A", "--yes")
    assert "was closed" in stillyou("enroll", "--csv", tmp_path / "cases.csv").err
    assert not stillyou("cases", "list", "--json").lines
    assert "open again" in stillyou("enroll", "--case", "A", portrait(0)).err
