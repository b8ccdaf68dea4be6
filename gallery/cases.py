"""Cases and their photos: reading, opening, closing."""

import unicodedata
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from stillyou.errors import InputError
from stillyou.faces.groups import Gender, read_gender
from stillyou.faces.photos import decode, encode
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import dates, decisions, sightings
from stillyou.gallery.database import Gallery, now

LIFETIME = timedelta(days=365)
NOTICE = timedelta(days=30)
MAX_TEXT = 200

_SELECT = """SELECT cases.*,
    (SELECT count(*) FROM photos WHERE case_id = cases.id) AS photos,
    (SELECT count(*) FROM sightings WHERE case_id = cases.id) AS sightings FROM cases"""


@dataclass(frozen=True)
class Case:
    id: int
    ref: str
    name: str | None
    born: str | None
    gender: Gender | None
    opened_at: str
    expires: str
    closed_at: str | None
    photos: int
    sightings: int

    @property
    def state(self) -> str:
        if self.closed_at:
            return "closed"
        left = date.fromisoformat(self.expires) - dates.today()
        return "expired" if left.days < 0 else "expiring" if left <= NOTICE else "open"

    @property
    def searched_for(self) -> bool:
        return self.state in ("open", "expiring") and self.photos > 0

    def summary(self) -> dict[str, object]:
        keys = ("name", "born", "gender", "state", "opened_at", "expires", "closed_at", "photos", "sightings")
        return {"case": self.ref} | {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Photo:
    id: int
    case_id: int
    origin: str
    taken: str | None
    added_at: str
    estimated_age: float | None
    from_sighting: int | None


@dataclass(frozen=True)
class Details:
    """What the user says about a case and its new photos. Dates are as `dates.parse` gives them."""

    ref: str
    name: str | None = None
    born: str | None = None
    taken: str | None = None
    expires: str | None = None
    gender: Gender | Literal["unknown"] | None = None

    @classmethod
    def typed(
        cls,
        ref: str,
        name: str | None = None,
        born: str | None = None,
        taken: str | None = None,
        expires: str | None = None,
        gender: str | None = None,
    ) -> Self:
        """From text as people type it."""
        born, taken, expires = (dates.parse(text) if text and text.strip() else None for text in (born, taken, expires))
        details = cls(tidy(ref), tidy(name or "") or None, born, taken, expires, typed_gender(gender))
        details.check()
        return details

    def check(self) -> None:
        if not self.ref:
            raise InputError("the case has no reference.")
        for label, text in (("case reference", self.ref), ("name", self.name or "")):
            if len(text) > MAX_TEXT or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
                raise InputError(f"the {label} must be plain text of at most {MAX_TEXT} characters.")
        for label, day in (("birth date", self.born), ("photo's date", self.taken)):
            if day and dates.earliest(day) > dates.today():
                raise InputError(f"case {self.ref}: the {label} {day} is in the future.")
        if self.expires and dates.latest(self.expires) < dates.today():
            raise InputError(f"case {self.ref}: the expiry date {self.expires} has passed.")


def tidy(text: str) -> str:
    """One spelling for text that looks the same, so that a reference finds its case again."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def typed_gender(text: str | None) -> Gender | Literal["unknown"] | None:
    """For `Details`, where "unknown" takes back what was given before."""
    return (read_gender(text) or "unknown") if text and text.strip() else None


def everyone(gallery: Gallery) -> list[Case]:
    return [Case(**row) for row in gallery.execute(f"{_SELECT} ORDER BY ref")]


def page(gallery: Gallery, text: str, closed: bool, after: str, limit: int) -> list[Case]:
    """The open cases, or the closed ones, whose reference or name holds the text."""
    pattern = "".join(
        f"[{c.lower()}{c.upper()[0]}]" if c.isalpha() else f"[{c}]" if c in "*?[" else c for c in tidy(text)
    )
    rows = gallery.execute(
        f"{_SELECT} WHERE ref > ? AND (closed_at IS NOT NULL) = ? AND (ref GLOB ? OR name GLOB ?) ORDER BY ref LIMIT ?",
        *(after, closed, f"*{pattern}*", f"*{pattern}*", limit),  # LIKE would know the case of ASCII letters alone
    )
    return [Case(**row) for row in rows]


def find(gallery: Gallery, ref: str) -> Case | None:
    row = gallery.execute(f"{_SELECT} WHERE ref = ?", tidy(ref)).fetchone()
    return row and Case(**row)


def by_id(gallery: Gallery, number: int) -> Case | None:
    row = gallery.execute(f"{_SELECT} WHERE id = ?", number).fetchone()
    return row and Case(**row)


def names(gallery: Gallery, refs: list[str]) -> dict[str, str | None]:
    return dict(gallery.execute(f"SELECT ref, name FROM cases WHERE ref IN ({', '.join('?' * len(refs))})", *refs))


def photos_searched_for(gallery: Gallery) -> int:
    return gallery.value(
        "SELECT (SELECT count(*) FROM photos) - count(*) FROM cases JOIN photos ON case_id = cases.id "
        "WHERE closed_at IS NULL AND expires < ?",
        dates.today().isoformat(),
    )


def get(gallery: Gallery, ref: str) -> Case:
    if case := find(gallery, ref):
        return case
    raise InputError(f"{ref}: no such case. `stillyou cases list` shows them.")


def photos(gallery: Gallery, case: Case) -> list[Photo]:
    rows = gallery.execute(
        "SELECT id, case_id, origin, taken, added_at, estimated_age, from_sighting FROM photos "
        "WHERE case_id = ? ORDER BY id",
        case.id,
    )
    return [Photo(**row) for row in rows]


def png_of(gallery: Gallery, photo_id: int) -> bytes | None:
    """None if it has been erased."""
    return gallery.value("SELECT png FROM photos WHERE id = ?", photo_id)


def portrait_of(gallery: Gallery, photo_id: int, side_px: int) -> bytes | None:
    """A JPEG that is framed like a camera's views."""
    if (png := png_of(gallery, photo_id)) is None:
        return None
    picture = RgbPicture(decode(png))
    (width, height), margin = picture.size, picture.size[0] // 7
    return encode(picture.rgb((margin, margin, width - margin, height - margin), (side_px, side_px)))


def save(gallery: Gallery, details: Details, *, correct: bool) -> int:
    """Open the case or add to its details, within the caller's transaction.

    Unless the caller means to `correct` it, another name or birth date is taken for a mistyped reference.
    """
    case = find(gallery, details.ref)
    if case is None or case.closed_at:
        gallery.execute("DELETE FROM cases WHERE ref = ?", details.ref)
        gallery.execute(
            "INSERT INTO cases (ref, opened_at, expires) VALUES (?, ?, ?)",
            *(details.ref, now(), (dates.today() + LIFETIME).isoformat()),
        )
        case = get(gallery, details.ref)
    name, born = details.name or case.name, details.born or case.born
    if not correct:
        shorter, longer = sorted((born or "", case.born or ""), key=len)
        if not longer.startswith(shorter) or (case.name and name and name.casefold() != case.name.casefold()):
            raise InputError(
                f"case {case.ref} has another name or birth date. Check the reference, or correct the case first: "
                "`stillyou enroll --case REF --name N --born DATE`, without a photo."
            )
        born = longer or None
    for taken in [details.taken, *(photo.taken for photo in photos(gallery, case))]:
        if born and taken and dates.latest(taken) < dates.earliest(born):
            raise InputError(f"case {case.ref}: a photo taken {taken} is older than the birth, {born}.")
    expires = dates.latest(details.expires).isoformat() if details.expires else case.expires
    gender = None if details.gender == "unknown" else details.gender or case.gender
    gallery.execute(
        "UPDATE cases SET name = ?, born = ?, gender = ?, expires = ? WHERE id = ?",
        name,
        born,
        gender,
        expires,
        case.id,
    )
    if (born, gender) != (case.born, case.gender):
        forget_age_groups(gallery, case.id)
    gallery.revise()
    return case.id


def forget_age_groups(gallery: Gallery, case_id: int) -> None:
    """They follow from the dates and the gender. `progression.catch_up` makes them again."""
    gallery.execute(
        "DELETE FROM templates WHERE age_group IS NOT NULL AND photo_id IN (SELECT id FROM photos WHERE case_id = ?)",
        case_id,
    )


def amend(gallery: Gallery, details: Details) -> None:
    """Correct or extend a case."""
    details.check()
    with gallery.transaction():
        if get(gallery, details.ref).closed_at:
            raise InputError(f"case {details.ref} is closed. Enrol a photo to open it again.")
        save(gallery, details, correct=True)
        given = [key for key in ("name", "born", "gender", "expires") if vars(details)[key]]
        gallery.audit("amend", details.ref, fields=given)


def close(gallery: Gallery, case: Case) -> None:
    """Erase everything about the person. The reference and the audit log stay."""
    with gallery.transaction():
        gallery.execute("DELETE FROM photos WHERE case_id = ?", case.id)
        gallery.execute(
            "UPDATE cases SET name = NULL, born = NULL, gender = NULL, closed_at = ? WHERE id = ?", now(), case.id
        )
        gallery.note_erasure()
        gallery.audit("close", case.ref, photos=case.photos, sightings=case.sightings)


def drop_photo(gallery: Gallery, case: Case, photo_id: int) -> None:
    """Erase a photo that was enrolled by mistake, and the sightings that matched it."""
    with gallery.transaction():
        if not gallery.execute("DELETE FROM photos WHERE id = ? AND case_id = ?", photo_id, case.id).rowcount:
            raise InputError(f"case {case.ref} has no photo {photo_id}. `stillyou cases show` lists its photos.")
        for sighting in sightings.of_case(gallery, case.ref):
            if sighting.grouped_under and not sightings.find(gallery, sighting.grouped_under):
                decisions.raise_again(gallery, sighting)
        gallery.note_erasure()
        gallery.audit("drop-photo", case.ref, photo=photo_id)
