import numpy as np
import pytest
import tiny_networks
from hypothesis import given
from hypothesis import strategies as st

from stillyou.arrays import unit
from stillyou.errors import InputError
from stillyou.gallery import binding, fitting, matching
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import Entry, Matcher, Probe
from stillyou.gallery.strangers import Stranger
from stillyou.gallery.templates import Templates
from stillyou.trainer.datasets import Dataset


def crowd(count, seed, kinds=(0, 1, 2)):
    """People of three kinds. Those of kind 2 are much alike, as infants are."""
    random = np.random.default_rng(seed)
    centres = np.eye(3, 64) * [[2], [3], [7]]
    photos = unit(centres[random.choice(kinds, count)] + random.normal(size=(count, 64)))
    return [Stranger(p, unit(p + random.normal(0, 0.05, (2, 64))).astype("f4")) for p in photos.astype("f4")]


@pytest.fixture(scope="module")
def fitted():
    return Calibration.from_bytes(fitting.fit(crowd(1500, 0), "weights").to_bytes())


@pytest.mark.parametrize("kind", range(3))
def test_the_chance_holds_for_new_people_of_each_kind(fitted, kind):
    photos = np.array([person.photo for person in crowd(1000, 1, [kind])])
    looks = np.array([person.looks[-1] for person in crowd(1000, 2, [kind])])
    assert (fitted.strengths(photos, looks) >= fitted.threshold(1e-4)).mean() <= 2e-4


def test_the_same_person_is_still_found(fitted):
    assert np.mean([fitted.strength(p.photo, p.looks[0]) > fitted.threshold(1e-5) for p in crowd(200, 3)]) > 0.95


@given(st.floats(1e-9, 0.1), st.integers(1, 10**6))
def test_the_whole_gallery_keeps_the_rate(fitted, rate, templates):
    assert templates * fitted.chance(matching.threshold(fitted, rate, templates)) <= rate * 1.0001


def test_templates_added_in_steps_score_as_all_pairs_do(fitted):
    photos = np.array([person.photo for person in crowd(60, 4)])
    templates = Templates(fitted, photos[:5])
    for end in (20, 50):
        templates.add(photos[len(templates.embeddings) : end])
        actual = np.array([templates.strengths(probe) for probe in photos[50:]])
        np.testing.assert_allclose(actual, fitted.strengths(photos[50:], photos[:end]), atol=1e-3)


def test_a_gallery_of_an_unknown_kind_does_not_match_all_of_that_kind():
    fitted, people = fitting.fit(crowd(1500, 0, [0]), "weights"), crowd(2100, 7, [0])
    photos = unit(np.array([person.photo for person in people]) + 0.45 * np.eye(64, dtype="f4")[9])
    matcher = Matcher(fitted, [Entry(str(number), number, photo) for number, photo in enumerate(photos[:100])])
    unadjusted = (fitted.strengths(photos[:100], photos[100:]) >= matching.threshold(fitted, 0.001, 100)).any(0).sum()
    assert sum(bool(matcher.compare(Probe(photo)).alerts()) for photo in photos[100:]) <= 4 < unadjusted
    assert all(matcher.compare(Probe(photo)).best().alerts for photo in photos[:100])


def test_many_photos_of_one_person_do_not_hide_them(fitted):
    (person,) = crowd(1, 8, [0])
    for refs in ("A" * 50, map(str, range(50))):
        matcher = Matcher(fitted, [Entry(ref, 0, person.photo) for ref in refs])
        assert matcher.compare(Probe(person.looks[0])).best().strength == pytest.approx(
            fitted.strength(person.photo, person.looks[0]), abs=1e-3
        )


def test_a_site_never_lowers_the_packs_threshold(fitted):
    site = fitting.fit(crowd(150, 5, [0]), "weights", fitted)
    assert all(site.threshold(chance) >= fitted.threshold(chance) - 1e-6 for chance in (1e-3, 1e-7))


def test_too_few_people_are_refused_however_often_they_appear(fitted):
    with pytest.raises(InputError, match="too few"):
        fitting.fit(crowd(99, 6), "weights")
    with pytest.raises(InputError, match="about 3 different people"):
        fitting.fit(crowd(3, 6, [0]) * 100, "weights", fitted)


@pytest.fixture(scope="module")
def strangers(data, tmp_path_factory):
    folder, utkface = tmp_path_factory.mktemp("strangers"), Dataset(data, "utkface")
    for row in utkface.table(split="val")[::8]:
        (folder / row["file"]).write_bytes(utkface.content(row["file"]))
    return folder


def test_a_site_is_calibrated_and_reset(stillyou, strangers, gallery, pack, calibration, enrol, photo):
    enrol("a")
    assert stillyou("calibrate", strangers).status == 0
    assert len(binding.calibration_of(gallery, pack).means) > len(calibration.means)
    assert len(stillyou("search", "--json", photo["a"], photo["b"]).lines) == 1
    assert stillyou("calibrate", "--reset").status == 0
    assert binding.calibration_of(gallery, pack).tail == calibration.tail


def test_a_site_calibrated_for_earlier_weights_is_told_until_it_is_reset(stillyou, gallery, calibration, enrol, photo):
    enrol("a")
    with gallery.transaction():
        gallery.execute("INSERT INTO calibrations VALUES ('earlier', ?)", calibration.to_bytes())
    told = stillyou("search", "--json", photo["a"])
    assert len(told.lines) == 1 and "calibrated for other weights" in told.err
    assert stillyou("calibrate", "--reset", "--pack", "builtin").status == 0
    assert gallery.value("SELECT count(*) FROM calibrations") == 1
    assert stillyou("calibrate", "--reset").status == 0
    assert "other weights" not in stillyou("search", photo["a"]).err


def test_a_pack_of_ones_own_searches_only_once_calibrated(stillyou, strangers, pack, photo, tmp_path):
    own = tiny_networks.with_other_recogniser(pack, tmp_path / "own")
    assert stillyou("enroll", "--pack", own, "--case", "a", photo["a"]).status == 0
    refused = stillyou("search", "--pack", own, photo["a"])
    assert refused.status == 2 and "stillyou calibrate DIR" in refused.err
    assert stillyou("calibrate", "--pack", own, strangers).status == 0
    assert stillyou("search", "--pack", own, photo["a"]).status == 0
