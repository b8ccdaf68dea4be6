"""Which stored sighting a pass belongs to."""

import numpy as np
import pytest

from stillyou.gallery import cases, decisions, events, sightings
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream.ledger import Ledger
from stillyou.stream.messages import Alert, Sighted, Source
from stillyou.tools.benchmarks.desk import populate


@pytest.fixture
def store(gallery, calibration):
    """Gives the ids of the alerts. A person is a number, and a search has a ledger of its own."""
    populate(gallery, 1, 0)
    watch = Ledger(gallery, calibration, [Source("gate", "camera")])

    def store(person, start_s, end_s, quality=1.0, live=False, x=0):
        embedding = np.eye(calibration.means.shape[1], dtype="<f4")[person].tobytes()
        facts = {"source": "", "seen_at": None, "score": 0, "chance": 0, "box": (x, 0, x + 9, 9), "photo": 1}
        sighting, evidence = Sighting(case="1", start_s=start_s, end_s=end_s, **facts), Evidence([b"%d" % end_s])
        ledger = watch if live else Ledger(gallery, calibration, [Source("a.mp4", "video", footage="a")])
        ledger.take(Sighted(0, f"{person}", sighting, evidence, embedding, 6, quality, over=not live))
        return [message.sighting.id for message in ledger.flush() if isinstance(message, Alert)]

    return store


def test_a_second_search_files_nobody_else_under_a_rejection_and_keeps_what_was_judged(store, gallery):
    assert store(0, 1, 5) == [1]
    decisions.decide(gallery, 1, "reject", "")
    assert (store(0, 1, 6), store(1, 4, 9)) == ([], [2])
    assert sightings.evidence_of(gallery, sightings.find(gallery, 1)).faces == [b"5"]


def test_a_judged_sighting_keeps_the_score_that_was_judged(store, gallery):
    store(0, 1, 5)
    gallery.execute("UPDATE sightings SET score = 0.5")
    decisions.decide(gallery, 1, "confirm", "")
    store(0, 1, 6)
    assert [(s.score, s.end_s, s.state) for s in sightings.of_case(gallery, "C00001")] == [(0.5, 6, "awaiting")]


def test_without_embeddings_to_compare_only_the_same_stretch_is_the_same_sighting(store, gallery):
    assert [store(0, 10, 20), store(1, 15, 30), store(2, 25, 40)] == [[1], [2], [3]]
    gallery.execute("UPDATE evidence SET weights = 'other' WHERE kind = 'embedding'")
    decisions.decide(gallery, 1, "reject", "")
    assert [store(0, 10.2, 20), store(3, 10, 14), store(1, 15, 35), store(4, 10, 20, x=50)] == [[], [4], [], [5]]
    assert [s.end_s for s in sightings.of_case(gallery, "C00001")] == [20, 35, 40, 14, 20]


def test_a_look_alike_is_raised_when_its_rejection_goes_with_a_photo(store, gallery):
    store(0, 1, 5)
    decisions.decide(gallery, 1, "reject", "")
    assert store(0, 11, 15) == []
    gallery.execute("CREATE TEMP TABLE twin AS SELECT * FROM photos")
    gallery.execute("UPDATE twin SET id = 2, origin = 'other'")
    gallery.execute("INSERT INTO photos SELECT * FROM twin")
    gallery.execute("UPDATE sightings SET photo_id = 2 WHERE id = 1")
    cases.drop_photo(gallery, cases.get(gallery, "C00001"), 2)
    last = events.after(gallery, 0)[-1]
    assert (last.type, last.sighting.id, last.sighting.state) == ("sighting", 2, "new")


def test_the_parts_that_a_stopped_search_left_become_one(store, gallery):
    assert [store(0, 50, 70), store(0, 120, 150), store(0, 50, 150)] == [[1], [2], []]
    assert [(s.id, s.start_s, s.end_s) for s in sightings.of_case(gallery, "C00001")] == [(1, 50, 150)]


def test_a_verdict_on_one_part_does_not_take_an_unjudged_part_out_of_the_queue(store, gallery):
    assert [store(0, 50, 70), store(0, 120, 150)] == [[1], [2]]
    decisions.decide(gallery, 2, "reject", "")
    store(0, 50, 150)
    assert [(s.state, s.start_s) for s in sightings.of_case(gallery, "C00001")] == [("new", 50), ("rejected", 50)]


def test_a_pass_that_was_rejected_on_a_poor_view_is_raised_again_on_a_good_one(store, gallery):
    assert store(0, 1, 2, live=True) == [1]
    decisions.decide(gallery, 1, "reject", "")
    assert [store(0, 1, end_s, quality, live=True) for end_s, quality in ((3, 1.3), (4, 1.6), (5, 3))] == [[], [2], []]
