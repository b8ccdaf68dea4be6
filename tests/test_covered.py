"""Covered faces: found, restored, aged and matched, by the shipped models."""

import io
import re
import sqlite3
import zipfile
from dataclasses import replace
from functools import partial
from importlib import resources

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stillyou.arrays import unit
from stillyou.engines.packs import open_pack
from stillyou.faces import photos
from stillyou.faces.age import YEARS, Age, Steadier, read_age
from stillyou.faces.align import align
from stillyou.faces.picture import RgbPicture
from stillyou.faces.redact import MARK
from stillyou.gallery import binding, restoring, sightings
from stillyou.gallery.calibration import Calibration, Restoring
from stillyou.gallery.database import FILE, Gallery
from stillyou.gallery.strangers import Covered
from stillyou.trainer import covers

EYES, MOUTH = (partial(covers.rectangle, part=part) for part in covers.RECTANGLES)


@pytest.fixture
def behind(models, tmp_path):
    """A photo's face behind some covers, as a file."""

    def behind(path, *kinds):
        pixels = photos.read_photo(path)
        face = models.central_chip(RgbPicture(pixels))[0]
        for kind in kinds:
            pixels = covers.put_on(pixels, face, kind).pixels
        Image.fromarray(pixels).save(target := tmp_path / f"covered-{len(list(tmp_path.iterdir()))}.png")
        return target

    return behind


def is_marked(pixels):
    return abs(pixels[2:6, -30:-5].astype(int) - MARK).max() < 25


def test_inspect_gives_an_age_and_the_covered_share(stillyou, behind, portrait):
    bare, *covered = stillyou("inspect", "--json", portrait(1), *(behind(portrait(1), k) for k in (EYES, MOUTH))).lines
    assert bare["occluded"] < 0.05 and 30 < bare["age"] < 85
    assert [face["occluded"] for face in covered] == [pytest.approx(0.25, abs=0.1), pytest.approx(0.5, abs=0.12)]
    assert all(face["age_low"] < face["age"] < face["age_high"] for face in (bare, *covered))


def test_uncovered_pixels_stay_and_a_face_without_eyes_or_mouth_gets_no_age(models, portrait):
    chip = models.central_chip(RgbPicture(photos.read_photo(portrait(1))))[1]
    chip[:8] = 255  # as bright as a hole, but no part of one
    masked, hidden = chip.copy(), chip.copy()
    masked[68:108, 24:88] = hidden[68:108, 24:88] = (150, 195, 225)
    hidden[42:61, 22:90] = 10
    bare, one, both = faces = models.examiner.examine([chip, masked, hidden])
    assert bare.restored is None and [age is None for age in models.examiner.ages(faces)] == [False, False, True]
    hole = one.cover.hole()
    assert np.array_equal(one.restored[~hole], one.chip[~hole]) and both.cover.share > one.cover.share
    assert abs(one.restored - chip.astype(int))[hole].mean() < 0.6 * abs(masked - chip.astype(int))[hole].mean()


def test_a_covered_face_is_set_straight(models, portrait):
    errors = []
    for number in range(30):
        picture = RgbPicture(photos.read_photo(portrait(number)))
        face, chip = models.central_chip(picture)
        covered = RgbPicture(covers.put_on(picture.pixels, face, MOUTH).pixels)
        astray = align(covered, face.centre + 1.12 * (face.landmarks - face.centre) + (0, 0.05 * face.width))
        (seen,) = models.examiner.examine([astray])
        errors.append([abs(pixels - chip.astype(int))[35:62, 25:87].mean() for pixels in (astray, seen.chip)])
    before, after = np.mean(errors, 0)
    assert after < 0.7 * before


def test_restore_shows_its_work_marks_it_and_overwrites_no_photo(stillyou, behind, portrait, tmp_path):
    covered, out = behind(portrait(1), covers.mask), tmp_path / "sheet.png"
    (line,) = stillyou("restore", covered, "--out", out, "--json").lines
    assert line["occluded"] > 0.2 and is_marked(photos.read_photo(out))
    assert "nothing was restored" in stillyou("restore", portrait(1), "--out", out).out
    assert not is_marked(photos.read_photo(out))

    before = covered.read_bytes()
    assert [stillyou("restore", covered, "--out", name).status for name in (covered, tmp_path / "a.mp4")] == [2, 2]
    assert covered.read_bytes() == before
    Image.new("RGB", (200, 200)).save(tmp_path / "empty.png")
    refused = stillyou("restore", tmp_path / "empty.png", "--out", tmp_path / "none.png")
    assert refused.status == 1 and "no face" in refused.err and not (tmp_path / "none.png").exists()


def test_a_covered_sighting_keeps_its_age_and_a_marked_restoration(stillyou, enrol, behind, photo, gallery, tmp_path):
    enrol("a")
    pictures = photo["a"], behind(photo["a"], covers.mask), behind(photo["b"], covers.mask)
    found = stillyou("search", "--json", *pictures, "--report", tmp_path / "found.html").lines
    bare, covered = sorted(found, key=lambda line: line["occluded"])
    assert bare["occluded"] < 0.1 < covered["occluded"] and covered["source"] == str(pictures[1])
    stored = {s.id: s for s in sightings.of_case(gallery, "a")}
    assert stored[covered["id"]].age_low < stored[covered["id"]].age == covered["age"]
    assert sightings.evidence_of(gallery, stored[bare["id"]]).restored is None
    assert is_marked(photos.decode(sightings.evidence_of(gallery, stored[covered["id"]]).restored))
    report = (tmp_path / "found.html").read_text()
    assert report.count("<figcaption>Restored") == 1 and stored[bare["id"]].age_text in report
    assert stillyou("cases", "export", "a", "--out", tmp_path / "a.zip").status == 0
    assert sum("generated" in name for name in zipfile.ZipFile(tmp_path / "a.zip").namelist()) == 1


def test_the_shipped_models_keep_their_figures(evaluate):
    """On 120 faces, chance moves an MAE by half a year."""
    found = evaluate(["age", "covered", "occlusion", "inpainting"], "--limit", 120)
    assert found["occlusion", "mfr2, masked: flagged"] >= 85 and found["occlusion", "mfr2, bare: flagged"] <= 8
    assert found["occlusion", "portraits: flagged"] <= 1
    assert found["age", "utkface, clean: MAE"] <= 6 and found["age", "fgnet, clean: MAE"] <= 6.3
    assert 70 <= found["age", "utkface, clean: the range holds"] <= 90
    for part in covers.RECTANGLES:
        assert found["age", f"utkface, {part} covered: given an age"] >= 90
        assert found["age", f"utkface, {part} covered: MAE"] <= 7.3
        assert found["inpainting", f"utkface, {part}: PSNR inside the hole, over Telea"] >= 3
    for cover in ("drawn masks", "real masks"):
        assert found["covered", f"{cover}: found"] >= found["covered", f"{cover}: found without restoring"] - 1
    assert found["covered", "masked strangers: alerts, 100 enrolled"] == 0


def test_masked_strangers_raise_no_alert_as_tracks(evaluate):
    assert evaluate(["masked-tracks"], "--limit", 12) == {
        ("masked-tracks", f"alerts, {n} enrolled"): 0 for n in (1, 12)
    }


def test_evaluate_prints_the_papers_tables(stillyou, data):
    printed = stillyou("evaluate", "inpainting", "age", "--data", data, "--limit", 3).out
    assert re.search(r"utkface, eyes +utkface, mouth +fgnet, eyes +fgnet, mouth[\s─]+PSNR( +[\d.]+ dB){4}", printed)
    assert re.search(r"opencv +mouth covered( +[\d.]+ years){2}\s+opencv +mouth restored", printed)


ages = st.builds(
    lambda years, below, above: Age(years, years - below, years + above),
    *[st.integers(9, 80)] + [st.integers(0, 9)] * 2,
)


@given(st.lists(st.tuples(st.floats(0.001, 1), ages), min_size=1, max_size=12))
def test_a_steadied_age_lies_among_its_views_and_inside_its_range(views):
    steadier = Steadier()
    for view in views:
        steadier.add(*view)
    age, years = steadier.age, [age.years for _, age in views]
    assert min(years) <= age.years <= max(years) and age.low <= age.years <= age.high


def test_one_wild_view_does_not_move_a_tracks_age():
    steadier = Steadier()
    for quality, years in ((0.8, 30), (0.9, 70), (0.8, 31), (0.8, 32), (1.0, None)):
        steadier.add(quality, years and Age(years, years - 4, years + 5))
    assert 31 <= steadier.age.years <= 32 and steadier.age.high - steadier.age.low == pytest.approx(9)


def test_views_that_share_an_estimate_do_not_outvote_a_better_one():
    steadier = Steadier()
    for quality, years in ((0.6, 30), (0.6, 30), (0.6, 30), (0.75, 40)):
        steadier.add(quality, Age(years, years - 4, years + 5))
    assert steadier.age.years > 35


def test_the_range_is_the_middle_of_the_distribution():
    shares = np.where(abs(np.arange(YEARS) - 29.5) < 10, 0.05, 1e-12)
    assert read_age(31.5, shares) == Age(30.5, 21.5, 37.5)


@pytest.mark.parametrize(("kind", "weight"), [("faithful", 0.5), ("inventive", 0), ("flattering", 0)])
def test_restored_faces_count_only_where_they_find_more_at_the_same_rate(calibration, kind, weight):
    random = np.random.default_rng(0)

    def noise():
        return unit(random.normal(size=(600, calibration.means.shape[1]))).astype("f4")

    photos, common = noise(), noise()[0]
    seen = unit(photos + 1.5 * noise())
    restored = {"faithful": photos, "inventive": noise(), "flattering": unit(photos + 2 * common)}[kind]
    people = list(map(Covered, unit(photos + common * (kind == "flattering")), seen, seen, restored))
    assert restoring.weighed(calibration, people, "models").restoring.restored == weight
    assert restoring.weighed(calibration, people[:100], "models") is calibration


def test_a_weight_holds_only_for_the_models_that_earned_it(pack, calibration, gallery):
    assert calibration.restoring.restorer == pack.restorer
    assert binding.pack_calibration(open_pack("builtin")).restoring.restorer == pack.restorer
    other = replace(pack, inpainter=replace(pack.inpainter, spec=msgspec.structs.replace(pack.inpainter.spec, mean=1)))
    assert binding.pack_calibration(other).restoring == Restoring()
    binding.set_calibration(gallery, pack, replace(calibration, restoring=Restoring("earlier", 0.123)))
    assert binding.calibration_of(gallery, pack).restoring == Restoring()


def test_a_search_says_when_restored_faces_do_not_count(stillyou, enrol, photo, pack, calibration, gallery):
    enrol("a")
    assert "restored faces" not in stillyou("search", photo["a"]).err
    binding.set_calibration(gallery, pack, replace(calibration, restoring=Restoring()))
    assert "has not measured restored faces" in stillyou("search", photo["a"]).err


def test_a_gallery_and_a_calibration_of_version_0_2_open_whole(home, calibration):
    home.mkdir()
    with sqlite3.connect(home / FILE) as old:
        old.executescript((resources.files("stillyou.gallery") / "schema.sql").read_text())
        old.executescript(
            "PRAGMA user_version = 1; INSERT INTO cases VALUES (1, 'A', 'Ann', '1990', '2026', '2099-01-01', NULL);"
            "INSERT INTO photos VALUES (1, 1, '', NULL, '2026', x'00');"
            "INSERT INTO evidence VALUES (1, 7, 'face', x'01');"
            "INSERT INTO sightings VALUES "
            "(7, 1, 1, NULL, 'gate', NULL, NULL, NULL, 1, 2, 0.6, 1e-6, '[1,2,3,4]', NULL, NULL)"
        )
    old.close()
    with Gallery(home) as gallery:
        (sighting,) = sightings.of_case(gallery, "A")
        assert (sighting.id, sighting.box, sighting.age_text) == (7, (1, 2, 3, 4), None)
        assert sightings.evidence_of(gallery, sighting) == sightings.Evidence([b"\x01"])
    with np.load(io.BytesIO(calibration.to_bytes())) as stored:
        np.savez(earlier := io.BytesIO(), **{key: stored[key] for key in stored if not key.startswith("restor")})
    opened = Calibration.from_bytes(earlier.getvalue())
    assert (opened.tail, opened.restoring) == (calibration.tail, Restoring())
