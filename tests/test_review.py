"""Decisions, look-alikes, the audit log, housekeeping and erasure, without the desk around them."""

import random
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from importlib import resources

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou import api
from stillyou.gallery import audit, cases, dates, decisions, events, housekeeping, look_alikes, sightings
from stillyou.gallery.database import FILE, MIGRATIONS, Gallery, now
from stillyou.gallery.housekeeping import Retention
from stillyou.review import accounts
from stillyou.review.throttle import PER_ADDRESS, PER_NAME, WINDOW_S, Throttle
from stillyou.tools.benchmarks.desk import populate


def decide(gallery, reviewer, number, verdict, confirmations=2):
    with Gallery(gallery.home, reviewer) as theirs:
        return decisions.decide(theirs, number, verdict, "", confirmations).state


def told(gallery, kind):
    return [event for event in events.after(gallery, 0, 9999) if event.type == kind]


@given(st.lists(st.sampled_from(["confirm", "reject", "unsure"]), min_size=1, max_size=6), st.integers(1, 3))
def test_nothing_is_settled_without_a_majority_nor_confirmed_without_enough_people(verdicts, needed):
    state, yes, no = decisions.state_of(verdicts, needed), verdicts.count("confirm"), verdicts.count("reject")
    assert (state == "confirmed") == (yes >= needed and yes > no) and (state == "rejected") == (no > yes)
    assert state in ("confirmed", "rejected", *sightings.WAITING[1:])


def test_nobody_confirms_twice_through_an_account_that_replaces_theirs(gallery):
    populate(gallery, 1, 1)
    accounts.add(gallery, "old", accounts.Role.REVIEWER, "a long password")
    decide(gallery, "old", 1, "confirm")
    accounts.change(gallery, "old", disabled=True)
    assert decide(gallery, "new", 1, "confirm") == "awaiting"


def test_a_site_may_let_one_person_confirm(gallery):
    populate(gallery, 1, 1)
    assert decide(gallery, "only", 1, "confirm", confirmations=1) == "confirmed"


def test_a_rejected_look_alike_is_grouped_until_the_rejection_is_taken_back(
    enrol, gallery, home, pack, calibration, data
):
    enrol("ab")

    def search(*names):
        with api.Home(home, pack.location) as mine:
            return mine.search(*(data / "clips" / f"person-{name}.mkv" for name in names)).sightings

    (first,) = search("a-yes")
    assert decide(gallery, "one", first.id, "reject") == "rejected"
    same, again, other = search("a-yes", "a-no", "b-bird")
    assert [(s.state, s.grouped_under) for s in (same, again, other)] == [
        ("rejected", None),
        ("grouped", first.id),
        ("new", None),
    ]
    assert [event.sighting.id for event in told(gallery, "sighting")] == [first.id, other.id]
    assert [s.id for s in sightings.on_shelf(gallery, "waiting", None, 9)] == [other.id]

    embedding = np.frombuffer(
        gallery.value("SELECT content FROM evidence WHERE sighting_id = ? AND kind = 'embedding'", other.id), "<f4"
    )
    assert look_alikes.rejection_of(gallery, calibration, "a", embedding, 0) is None  # someone else is never hidden

    assert decide(gallery, "two", first.id, "confirm") == "disputed"
    assert sightings.find(gallery, again.id).state == "new" and told(gallery, "sighting")[-1].sighting.id == again.id


def test_the_python_api_enrols_and_says_what_it_did_not_search(home, pack, photo):
    with api.Home(home, pack.location) as mine:
        with pytest.raises(api.InputError, match="photo 2: not a picture"):
            mine.enroll("A", photo["a"], b"text")
        assert mine.enroll("A", photo["a"].read_bytes(), born=dates.today() - timedelta(9000)).added == [1]
        found = mine.search(photo["a"], "gone.mp4", recorded="2026-03-14")
    assert [(s.case, s.seen_at[:10]) for s in found.sightings] == [("A", "2026-03-14")]
    assert found.problems == ["gone.mp4: no such file or folder."]


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ("UPDATE audit SET actor = 'other' WHERE id = 3", "row 3 was edited"),
        ("UPDATE audit SET detail = x'00' WHERE id = 5", "row 5 was edited"),
        ("DELETE FROM audit WHERE id = 1", "row 1 was removed"),
        ("DELETE FROM audit WHERE id = 3", "row 3 was removed"),
        ("DELETE FROM audit WHERE id > 3", "row 4"),
        ("DELETE FROM audit WHERE id = 5; UPDATE sqlite_sequence SET seq = 4", "no row has the given hash"),
    ],
)
def test_verify_finds_an_edited_or_removed_row(stillyou, gallery, change, finding):
    for number in range(5):
        gallery.audit("view", f"é{number}")
    (whole,) = stillyou("audit", "verify", "--json").lines
    with closing(sqlite3.connect(gallery.path)) as other:
        other.executescript(f"DROP TRIGGER audit_no_update; DROP TRIGGER audit_no_delete; {change}")
    for _ in range(2):  # further rows do not heal it
        done = stillyou("audit", "verify", "--known", whole["hash"])
        assert done.status == 1 and finding in done.err
        gallery.audit("view")


def test_the_audit_log_is_filtered_by_whole_days(gallery):
    gallery.audit("view", "A")
    today = now()[:10]
    assert [len(audit.page(gallery, audit.Filter(**wanted), None, 9)) for wanted in (
        {"since": today, "until": today, "case": " A "}, {"since": "2099", "until": "9999-12-31"}, {"action": "close"}
    )] == [1, 0, 0]  # fmt: skip


def test_a_gallery_of_version_0_5_opens_whole(home):
    home.mkdir()
    with closing(sqlite3.connect(home / FILE)) as earlier:
        for name in MIGRATIONS[:3]:
            earlier.executescript((resources.files("stillyou.gallery") / name).read_text())
        earlier.executescript(
            "PRAGMA user_version = 3;"
            "INSERT INTO cases VALUES (1, 'A', 'N', '1990', '2026', '2099-01-01', NULL, 'male');"
            "INSERT INTO photos VALUES (4, 1, 'o', '2019', '2026', x'01', 29.5), (9, 1, 'p', NULL, '', x'', 1);"
            "DELETE FROM photos WHERE id = 9; INSERT INTO templates VALUES (1, 4, 'w', x'03', NULL);"
            "INSERT INTO sightings VALUES (7, 1, 4, NULL, 's', NULL, NULL, NULL, 0, 1, 1, 1, '[0,0,1,1]', 1, 0, 1, 2);"
            "INSERT INTO evidence VALUES (1, 7, 'face', x'04');"
            "INSERT INTO audit VALUES (1, '2026', 'x', 'enrol', 'A', '{}'), (2, '2026', 'é', 'watch', NULL, '{}')"
        )
    with Gallery(home) as gallery:
        case, (sighting,) = cases.get(gallery, "A"), sightings.on_shelf(gallery, "waiting", None, 9)
        assert cases.photos(gallery, case) == [cases.Photo(4, 1, "o", "2019", "2026", 29.5, None)]
        assert (cases.png_of(gallery, 4), sightings.evidence_of(gallery, sighting).faces) == (b"\1", [b"\4"])
        assert (gallery.last_id("photos"), gallery.value("SELECT count(*) FROM templates")) == (9, 1)
        cases.close(gallery, case)
        assert audit.verify(gallery)[0] == 3 and not gallery.value("SELECT count(*) FROM evidence")


def test_closing_leaves_no_copy_of_rows_that_sqlite_has_moved(gallery, home):
    """With `secure_delete` alone, a few of these names stay in the unused parts of pages."""
    chance, numbers = random.Random(0), list(range(1, 1501))
    gallery.execute("PRAGMA synchronous = OFF")
    populate(gallery, len(numbers), 0)
    for number in numbers + chance.choices(numbers, k=1500):
        gallery.execute("UPDATE cases SET name = ? WHERE id = ?", f"<{number:06}>" * chance.randint(2, 20), number)
    closed = chance.sample(numbers, 1000)
    for number in closed:
        cases.close(gallery, cases.by_id(gallery, number))
    assert gallery.scrub()
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert set(map(int, re.findall(rb"<(\d{6})>", stored))) == set(numbers) - set(closed)
    assert gallery.value("PRAGMA integrity_check") == "ok" and not gallery.value("PRAGMA foreign_key_check")


def test_an_erasure_that_a_reader_holds_up_is_finished_later(gallery, home):
    populate(gallery, 1, 1)
    with Gallery(home) as reader, gallery.waiting_at_most(0):
        reader.execute("BEGIN")
        name = reader.value("SELECT name FROM cases").encode()
        cases.close(gallery, cases.by_id(gallery, 1))
        assert not gallery.scrub()
    housekeeping.tidy(gallery, None)
    assert name not in b"".join(path.read_bytes() for path in home.iterdir()) and not gallery.setting("scrub")


def test_each_expiry_date_gives_notice_once(gallery):
    populate(gallery, 2, 0)
    for days in (20, 20, 200, 10, -1, -1):
        gallery.execute("UPDATE cases SET expires = ? WHERE id = 1", str(dates.today() + timedelta(days)))
        housekeeping.tidy(gallery, Retention())
    assert (len(told(gallery, "case_expiring")), len(told(gallery, "case_expired"))) == (2, 1)
    assert cases.by_id(gallery, 1).state == "expired"
    housekeeping.tidy(gallery, Retention(expired_case_days=0))
    assert [case.state for case in cases.everyone(gallery)] == ["closed", "open"]


def test_by_default_only_rejections_are_erased_and_none_while_its_look_alike_still_passes(gallery):
    populate(gallery, 1, 7)
    for number, verdict in ((1, "reject"), (2, "confirm"), (5, "reject")):
        decide(gallery, "one", number, verdict, 1)
    gallery.execute("UPDATE sightings SET state = 'grouped', grouped_under = iif(id = 3, 1, 5) WHERE id IN (3, 6, 7)")
    long_ago = now(timedelta(-31))
    gallery.execute(
        "UPDATE sightings SET stored_at = ?, decided_at = iif(decided_at, ?, NULL) WHERE id < 7", *[long_ago] * 2
    )
    for retention, left in [(None, [*range(1, 8)]), (Retention(), [2, 4, 5, 7]), (Retention(30, 30), [2, 5, 7])]:
        housekeeping.tidy(gallery, retention)
        assert [row[0] for row in gallery.execute("SELECT DISTINCT sighting_id FROM evidence ORDER BY 1")] == left


def test_pages_of_a_timeline_hold_each_sighting_once_in_the_order_of_time(gallery):
    populate(gallery, 1, 30)
    gallery.execute("UPDATE sightings SET seen_at = printf('2026-01-01T12:00:00%+03d:00', id % 7 - 3) WHERE id > 4")
    found = sightings.timeline(gallery, 1, None, 4)
    while page := sightings.timeline(gallery, 1, found[-1].id, 4):
        found += page
    assert [s.id for s in found if s.id > 4] == sorted(range(5, 31), key=lambda n: (n % 7, -n)) and len(found) == 30


def test_guessing_is_limited_by_address_and_by_name_and_forgiven_in_time():
    clock = [0.0]
    throttle = Throttle(lambda: clock[0])
    assert [bool(throttle.attempt(f"name {n}", "here")) for n in range(PER_ADDRESS + 1)][-2:] == [False, True]
    assert [bool(throttle.attempt("name", f"place {n}")) for n in range(PER_NAME + 1)][-2:] == [False, True]
    clock[0] = WINDOW_S
    assert not throttle.attempt("name", "here")
