"""The age-progressed gallery: its templates, its scoring, and the fitting of an ageing."""

import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.arrays import unit
from stillyou.engines.packs import open_pack
from stillyou.errors import InputError
from stillyou.faces.age import Age
from stillyou.faces.groups import GROUPS, MIDDLES, group_of, shares_of
from stillyou.gallery import ageing_fit, binding, cases, dates, fitting, matching, progression
from stillyou.gallery.ageing import Ageing, growth
from stillyou.gallery.ageing_fit import Dated
from stillyou.gallery.database import FILE, MIGRATIONS, Gallery
from stillyou.gallery.lives import MIN_SHARES, MIN_SHARES_OLD, Life, Lives
from stillyou.gallery.matching import Entry, Matcher, Probe
from stillyou.gallery.strangers import Stranger
from stillyou.trainer.datasets import Dataset

DIMENSIONS = 48
TURN = np.roll(np.eye(DIMENSIONS), 1, 1)


def looking(person, years, random):
    """A made-up recogniser. Age pulls everyone one way and turns each person, and six directions are mere noise."""
    grown = float(growth(0, years)) ** 4
    noise = random.normal(size=DIMENSIONS) * np.r_[[1.6] * 6, [0.25] * (DIMENSIONS - 6)]
    return unit(person @ (np.eye(DIMENSIONS) + grown * TURN) + 8 * (grown - 0.6) * TURN[9] + noise).astype("f4")


def lives(count, seed, ages=(3, 5, 8, 12, 18, 25, 40)):
    random = np.random.default_rng(seed)
    people = random.normal(size=(count, DIMENSIONS))
    return [Dated(f"{seed} {n}", age, looking(person, age, random)) for n, person in enumerate(people) for age in ages]


@pytest.fixture(scope="module")
def fitted():
    faces = lives(700, 0, (4, 30))
    crowd = [Stranger(f.embedding, f.embedding[None], Age(f.years, 0, 99)) for f in faces[0::4] + faces[3::4]]
    plain = fitting.fit(crowd, "weights")
    ageing = ageing_fit.with_margins(ageing_fit.fit(lives(100, 1), plain), crowd, plain)
    return replace(plain, ageing=Ageing.from_bytes(ageing.to_bytes()))


def enrolled(calibration, faces):
    ageing = calibration.ageing
    aged = (ageing and ageing.templates(face.embedding, face.years) for face in faces)
    return Matcher(calibration, [Entry(f.person, 0, f.embedding, next(aged), Life(f.years, 0, f.years)) for f in faces])


def test_an_ageing_finds_more_new_people_and_no_more_strangers(fitted):
    faces, strangers = lives(100, 2, (4, 30)), lives(1500, 3, (30,))
    found = []
    for calibration in (replace(fitted, ageing=None), fitted):
        gallery = enrolled(calibration, faces[0::2])
        alerts = [gallery.compare(Probe(face.embedding, None, 30)).alerts() for face in faces[1::2] + strangers]
        found.append(sum(face.person in [m.case for m in own] for face, own in zip(faces[1::2], alerts, strict=False)))
        assert sum(map(bool, alerts[100:])) <= 4
    assert found[1] > found[0] + 20


@pytest.mark.parametrize(("kind", "weight"), [("faithful", 0.5), ("inventive", 0)])
def test_generated_faces_count_only_where_they_find_more(fitted, kind, weight):
    random, faces = np.random.default_rng(4), []
    for number, (person, other) in enumerate(random.normal(size=(60, 2, DIMENSIONS))):
        made = np.array([looking(person if kind == "faithful" else other, age, random) for age in MIDDLES])
        faces += [Dated(str(number), a, looking(person, a, random), made if a == 4 else None) for a in (4, 9, 18, 30)]
    assert ageing_fit.weighed(fitted.ageing, faces, fitted, "model").generated == weight


def test_too_few_people_or_strangers_are_refused(fitted):
    with pytest.raises(InputError, match="19 people have photos at two ages"):
        ageing_fit.fit(lives(19, 5) + lives(50, 6, (7, 7)), fitted)
    with pytest.raises(InputError, match="too few"):
        ageing_fit.with_margins(fitted.ageing, [], fitted)
    with pytest.raises(ValueError, match="not written by"):
        Ageing.from_bytes(fitted.to_bytes())


def test_a_case_moves_through_the_groups_as_time_passes(fitted):
    photo, *templates = unit(np.random.default_rng(0).normal(size=(11, DIMENSIONS))).astype("f4")
    gallery = Matcher(fitted, [Entry("a", 1, photo, np.array(templates), Life.of("2000-06-01", "2005", None))])
    for year, group in ((2001, 0), (2012, 2), (2027, 4), (2075, 9)):
        strengths = [gallery.strengths(Probe(face, None, dates.in_years(str(year))))[0] for face in templates]
        assert np.argmax(strengths) == group
    for estimated in (2, 7):  # counts beside the dates, and alone without them
        age = Age(*[MIDDLES[estimated]] * 3)
        dated, undated = ([gallery.strengths(Probe(f, age, t))[0] for f in templates] for t in (56.0, np.nan))
        assert set(np.argsort(dated)[-2:]) == {estimated, 4} and np.argmax(undated) == estimated


def test_a_photo_that_may_be_recent_is_matched_by_its_own_template_alone(fitted):
    face, other = lives(2, 8, (30,))
    gallery = enrolled(fitted, [face])
    own = gallery.calibration.strength(face.embedding, other.embedding)
    for time in (30.5, np.nan):
        assert gallery.strengths(Probe(other.embedding, Age(35, 29, 42), time)) == pytest.approx([own], abs=1e-3)
    assert gallery.strengths(Probe(other.embedding, Age(35, 29, 42), 35)) != pytest.approx([own], abs=1e-3)


def test_a_wrong_age_or_a_wrong_clock_vetoes_nobody(fitted):
    faces = lives(200, 7, (30,))
    gallery = enrolled(fitted, faces)
    for age, time in ((Age(5, 4, 6), 30), (Age(30, 25, 35), 80), (None, -40), (Age(90, 85, 95), 500)):
        best = gallery.compare(Probe(faces[0].embedding, age, time)).best()
        assert best.alerts and best.case == faces[0].person


years = st.floats(0, 100)
unknown = st.just(np.nan)


@given(
    st.lists(st.builds(Life, years | unknown, years | unknown, years | unknown), min_size=1, max_size=150),
    st.none() | years.map(lambda age: Age(age, age * 0.8, age * 1.2)),
    st.floats(-50, 300) | unknown,
)
def test_the_shares_keep_the_rate_and_leave_nobody_out(people, age, time):
    shares = Lives(people).shares(age, time)
    assert shares.sum() <= 1 + 1e-9 and shares.max() <= 1 / MIN_SHARES_OLD
    assert shares.min() >= min(0.1 / len(people), 1 / MIN_SHARES) - 1e-9


def test_old_photos_and_likely_ages_get_the_larger_shares_but_not_against_children():
    old, recent = Life(5, 0, 5), Life(25, 0, 25)
    assert Lives([old, recent]).shares(Age(25, 21, 29), 25) == pytest.approx([1 / MIN_SHARES_OLD, 1 / MIN_SHARES])
    assert Lives([Life(1, 0, 1)]).shares(Age(8, 6, 10), 8) == pytest.approx([1 / MIN_SHARES])
    undated = Lives([Life(6), Life(30), Life(60)]).shares(Age(36, 30, 43), np.nan)
    assert undated == pytest.approx([1 / MIN_SHARES_OLD, 1 / MIN_SHARES, 1 / MIN_SHARES])
    shares = Lives([old, Life(5, -40, -35)] * 100).shares(Age(25, 21, 29), 25)
    assert shares[0] == pytest.approx(10 * shares[1]) and shares.sum() == pytest.approx(1)


@given(years)
def test_every_age_has_a_group_and_shares_around_it(age):
    shares, group = shares_of(age), group_of(age)
    low, _, high = GROUPS[group].replace("+", "-100").partition("-")
    assert int(low) <= age < int(high) + 1 and shares.sum() == pytest.approx(1) and shares[group] > 0


def groups_of(gallery, calibration):
    return [entry.aged for entry in matching.entries(gallery, calibration)]


def test_enrolment_stores_the_groups_and_a_correction_makes_them_again(stillyou, gallery, calibration, photo):
    assert stillyou("enroll", "--case", "a", "--taken", "2001", "--gender", "F", photo["a"]).status == 0
    (case,) = stillyou("cases", "show", "a", "--json").lines
    assert case["gender"] == "female" and 15 < case["photos"][0]["estimated_age"] < 60
    assert gallery.value("SELECT count(*) FROM templates") == 1 + len(GROUPS)
    (before,) = groups_of(gallery, calibration)
    assert stillyou("enroll", "--case", "a", "--born", "1996", "--gender", "unknown").status == 0
    (entry,) = matching.entries(gallery, calibration)
    assert entry.life.years == pytest.approx(5, abs=0.01) and cases.get(gallery, "a").gender is None
    assert np.allclose(entry.aged, calibration.ageing.templates(entry.embedding, 5), atol=1e-3)
    assert not np.allclose(entry.aged, before, atol=1e-3)
    refused = stillyou("enroll", "--case", "a", "--gender", "mail")
    assert refused.status == 2 and "not female, male or unknown" in refused.err
    stillyou("enroll", "--case", "a", "--gender", "male")
    stillyou("cases", "close", "a", "--yes")
    assert cases.get(gallery, "a").gender is None and not gallery.value("SELECT count(*) FROM templates")


def test_generated_faces_go_into_the_templates_once_they_count(enrol, gallery, models, calibration):
    enrol("a")
    (plain,) = groups_of(gallery, calibration)
    counted = replace(calibration, ageing=replace(calibration.ageing, generated=0.5))
    assert groups_of(gallery, counted) == [None]
    progression.catch_up(gallery, models, counted.ageing)
    likeness = (groups_of(gallery, counted)[0] * plain).sum(1)
    assert 0.6 < likeness[0] < likeness[4] < 0.99999 and gallery.value("SELECT count(*) FROM templates") == 11
    assert matching.stale(gallery, calibration.weights, calibration.ageing)  # so a watch with the old one stops
    assert not matching.stale(gallery, calibration.weights, counted.ageing)


def test_an_ageing_holds_only_for_its_weights_and_its_generator(pack, calibration, tmp_path):
    assert calibration.ageing and binding.pack_ageing(open_pack("builtin"))
    assert binding.pack_ageing(replace(pack, ageing=open_pack("builtin").ageing)) is None
    for generator, weight in ((pack.progression.key, 0.3), ("earlier", 0)):
        (tmp_path / "a.npz").write_bytes(replace(calibration.ageing, generator=generator, generated=0.3).to_bytes())
        assert binding.pack_ageing(replace(pack, ageing=tmp_path / "a.npz")).generated == weight


def test_a_gallery_of_version_0_4_gets_its_groups_unasked(stillyou, enrol, gallery, calibration, photo, tmp_path):
    enrol("a", name="Ann", born="1990")
    (old := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(old / FILE)) as earlier:
        for name in MIGRATIONS[:2]:
            earlier.executescript((resources.files("stillyou.gallery") / name).read_text())
        earlier.execute("ATTACH ? AS new", [str(gallery.path)])
        earlier.executescript(
            "PRAGMA user_version = 2; REPLACE INTO settings SELECT * FROM new.settings;"
            "INSERT INTO cases SELECT id, ref, name, born, opened_at, expires, closed_at FROM new.cases;"
            "INSERT INTO photos SELECT id, case_id, origin, taken, added_at, png FROM new.photos;"
            "INSERT INTO templates SELECT id, photo_id, weights, embedding FROM new.templates WHERE age_group IS NULL"
        )
    assert len(stillyou("search", "--json", "--home", old, photo["a"]).lines) == 1
    with Gallery(old) as migrated:
        assert cases.get(migrated, "a").name == "Ann"
        assert np.allclose(groups_of(migrated, calibration), groups_of(gallery, calibration), atol=1e-4)


def test_a_pack_of_ones_own_is_told_that_it_has_no_ageing_and_gets_one(stillyou, data, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(ageing_fit, "MIN_STRANGERS", 20)
    monkeypatch.setattr("stillyou.tools.dated.MAX_GENERATED", 3)
    own, people, crowd = (tmp_path / name for name in ("own", "people", "crowd"))
    for folder in (own, people, crowd):
        folder.mkdir()
    for file in open_pack("builtin").detector.path.parent.iterdir():
        if file.name != "ageing.npz":
            (own / file.name).symlink_to(file)
    fgnet, utkface = Dataset(data, "fgnet"), Dataset(data, "utkface")
    rows = [row for row in fgnet.table()[::4] if row["fold"] < "3"]
    for dataset, listed, folder in ((fgnet, rows, people), (utkface, utkface.table(split="val")[::70], crowd)):
        for row in listed:
            (folder / row["file"]).write_bytes(dataset.content(row["file"]))
    (people / "index.csv").write_text(
        "file,person,age\n" + "".join("{file},{person},{age}\n".format(**r) for r in rows)
    )

    assert stillyou("enroll", "--pack", own, "--case", "a", photo["a"]).status == 0
    told = stillyou("search", "--json", "--pack", own, photo["a"])
    assert len(told.lines) == 1 and "has no ageing" in told.err
    assert stillyou("calibrate", "--pack", own, crowd, "--ages", people).status == 2
    made = stillyou("calibrate", "--pack", own, crowd, "--ages", people, "--out", own / "ageing.npz", "--json")
    assert made.status == 0 and made.lines[0]["people"] >= 20, made.err
    with np.load(io.BytesIO((own / "ageing.npz").read_bytes())) as stored:
        assert stored["steadying"].shape == (192, 192)
    aged = stillyou("search", "--json", "--pack", own, photo["a"])
    assert len(aged.lines) == 1 and "has no ageing" not in aged.err and "age groups" in aged.err


def test_people_are_found_years_after_their_photo(evaluate):
    """The whole of FG-NET, out of fold; but few of its children pass by."""
    found = evaluate(["progression", "years", "verification"], "--limit", 24)
    assert found["years", "plain cosine, gap 10 and more years: found"] == pytest.approx(10.9, abs=2)
    for gap, least in (("10 and more", 30), ("5 to 9", 62), ("under 5", 78)):
        for way in ("no dates", "with dates"):
            assert found["years", f"age-aware, {way}, gap {gap} years: found"] >= least
    assert found["years", "search, 27 enrolled, with dates, gap 10 and more years: found"] >= 20
    assert found["years", "search, with dates: taken for someone else"] <= 2
    children = [figure for (_, condition), figure in found.items() if "other children enrolled" in condition]
    assert len(children) == 2 and max(children) < 20  # in 1,000; so few children show only a gross fault
    assert found["years", "gain over plain cosine, 10 and more: at least"] > 0
    assert found["verification", "lfw, aged gallery: found at FPR 0.1%"] >= 90
    ages = [found["progression", f"utkface: estimated age, {group}"] for group in GROUPS]
    assert ages == sorted(ages) and found["progression", "utkface: estimated age, error"] < 9
    assert found["progression", "utkface: source ranked first, adult groups"] >= 90
