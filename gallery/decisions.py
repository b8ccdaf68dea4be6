"""What reviewers make of a sighting."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

import msgspec

from stillyou.errors import InputError
from stillyou.gallery import events, sightings
from stillyou.gallery.database import Gallery, now
from stillyou.gallery.sightings import Sighting, State

Verdict = Literal["confirm", "reject", "unsure"]
CONFIRMATIONS = 2
MAX_NOTE = 2000


class Decision(msgspec.Struct):
    sighting: int
    reviewer: str
    verdict: Verdict
    note: str
    at: str


def state_of(verdicts: Iterable[Verdict], confirmations: int) -> State:
    """From each reviewer's latest verdict. Where they disagree, the majority decides."""
    count = Counter(verdicts)
    if count["reject"] > count["confirm"]:
        return "rejected"
    if count["confirm"] > count["reject"] and count["confirm"] >= confirmations:
        return "confirmed"
    return "disputed" if count["reject"] else "awaiting" if count["confirm"] else "unsure"


def of_sighting(gallery: Gallery, number: int) -> list[Decision]:
    rows = gallery.execute(
        "SELECT sighting_id, reviewer, verdict, note, at FROM decisions WHERE sighting_id = ? ORDER BY id", number
    )
    return [Decision(*row) for row in rows]


def decide(gallery: Gallery, number: int, verdict: Verdict, note: str, confirmations: int = CONFIRMATIONS) -> Sighting:
    """The reviewer is the gallery's actor."""
    with gallery.transaction():
        if (sighting := sightings.find(gallery, number)) is None:
            raise InputError(f"sighting {number} has been erased.")
        gallery.execute(
            "INSERT INTO decisions (sighting_id, reviewer, verdict, note, at) VALUES (?, ?, ?, ?, ?)",
            *(number, gallery.actor, verdict, note, now()),
        )
        latest = {decision.reviewer: decision.verdict for decision in of_sighting(gallery, number)}
        if sighting.state != "confirmed":  # a disabled account may have been replaced by another of the same person
            for (name,) in gallery.execute("SELECT name FROM accounts WHERE disabled").fetchall():
                if latest.get(name) == "confirm":
                    del latest[name]
        state = state_of(latest.values(), confirmations)
        if sighting.state == "confirmed" != state and (photos := _enrolled_views(gallery, sighting)):
            raise InputError(
                f"a view of this sighting is searched for, as photo {photos[0]} of case {sighting.case}. "
                "Have that photo removed first."
            )
        gallery.execute(
            "UPDATE sightings SET state = ?, decided_at = ?, grouped_under = NULL WHERE id = ?", state, now(), number
        )
        gallery.audit("decision", sighting.case, sighting=number, verdict=verdict, state=state)
        events.emit(
            gallery, "decision", sighting.case, sighting=number, reviewer=gallery.actor, verdict=verdict, state=state
        )
        if state != "rejected":
            for grouped in reversed(sightings.grouped_under(gallery, number, limit=-1)):
                raise_again(gallery, grouped)
    return msgspec.structs.replace(sighting, state=state, grouped_under=None)


def raise_again(gallery: Gallery, sighting: Sighting) -> None:
    """Take a sighting out from under a rejection."""
    gallery.execute("UPDATE sightings SET state = 'new', grouped_under = NULL WHERE id = ?", sighting.id)
    events.emit(gallery, "sighting", sighting.case, sighting=sighting.id)


def require_confirmed(gallery: Gallery, number: int) -> None:
    if gallery.value("SELECT state FROM sightings WHERE id = ?", number) != "confirmed":
        raise InputError(f"sighting {number} is not confirmed, so its views cannot be searched for.")


def _enrolled_views(gallery: Gallery, sighting: Sighting) -> list[int]:
    rows = gallery.execute(
        "SELECT photos.id FROM photos JOIN cases ON cases.id = case_id WHERE ref = ? AND from_sighting = ?",
        *(sighting.case, sighting.id),
    )
    return [row[0] for row in rows]
