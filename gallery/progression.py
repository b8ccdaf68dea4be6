"""Keeps each enrolled photo's templates for the ten age groups, and draws its age sheet."""

import time
from collections.abc import Callable, Iterable

import numpy as np

from stillyou.arrays import Floats, Pixels, unit
from stillyou.faces import marks, photos
from stillyou.faces.groups import GENDERS, GROUPS, Gender, group_of
from stillyou.faces.models import FaceModels
from stillyou.faces.progress import Order, every_group
from stillyou.faces.sheet import age_sheet
from stillyou.gallery import cases, dates
from stillyou.gallery.ageing import Ageing
from stillyou.gallery.binding import add_template, chip_of
from stillyou.gallery.database import Gallery
from stillyou.gallery.lives import Life, Lives

_FACTS = """SELECT born, taken, gender, estimated_age, embedding FROM templates JOIN photos ON photos.id = photo_id
    JOIN cases ON cases.id = case_id WHERE photo_id = ? AND weights = ?"""


def generated(models: FaceModels, chip: Pixels, years: float, gender: Gender | None) -> Floats:
    """The embeddings of a face as generated in each group, (groups, dimensions). Without a gender, both count."""
    orders = [order for each in ([gender] if gender else GENDERS) for order in every_group(chip, years, each)]
    embeddings = models.embed(models.examiner.progress(orders))
    return unit(embeddings.reshape(-1, len(GROUPS), embeddings.shape[1]).mean(0))


def sheet(gallery: Gallery, models: FaceModels, photo_id: int) -> Pixels | None:
    """A stored photo's age sheet. None if it is erased, or these weights find no face in it."""
    face = _stored_face(gallery, models, photo_id)
    return age_sheet(models.examiner, *face) if face else None


def aged(gallery: Gallery, models: FaceModels, photo_id: int, years: float) -> Pixels | None:
    """The face of one age group, marked as generated."""
    if (face := _stored_face(gallery, models, photo_id)) is None:
        return None
    (chip, in_photo, gender), group = face, int(group_of(years))
    (made,) = models.examiner.progress([Order(chip, in_photo, group, gender)])
    return marks.as_generated(made, f"age {GROUPS[group]}")


def age_today(gallery: Gallery, photo_id: int) -> float | None:
    """Of the person in a photo, if the dates say."""
    facts = gallery.execute(
        "SELECT born, taken, estimated_age FROM photos JOIN cases ON cases.id = case_id WHERE photos.id = ?", photo_id
    ).fetchone()
    years = Lives([Life.of(*facts)]).ages(dates.in_years(time.time())).item() if facts else np.nan
    return None if np.isnan(years) else years


def _stored_face(gallery: Gallery, models: FaceModels, photo_id: int) -> tuple[Pixels, float, Gender | None] | None:
    row = gallery.execute(
        "SELECT born, taken, gender, estimated_age, png FROM photos JOIN cases ON cases.id = case_id "
        "WHERE photos.id = ?",
        photo_id,
    ).fetchone()
    if row is None or (chip := chip_of(models, photos.decode(row["png"]))) is None:
        return None
    years = Life.of(row["born"], row["taken"], row["estimated_age"] or models.examiner.estimate([chip])[0].years).years
    return chip, years, row["gender"]


def due(gallery: Gallery, ageing: Ageing | None, case_id: int | None = None) -> list[int]:
    """The photos that lack this ageing's templates: new ones, and those whose dates or gender have changed."""
    if ageing is None:
        return []
    of_case = f"WHERE case_id = {case_id:d}" if case_id else ""
    rows = gallery.execute(
        f"SELECT photo_id FROM templates JOIN photos ON photos.id = photo_id {of_case} "
        "GROUP BY photo_id HAVING max(weights = ?) AND NOT max(weights = ?)",
        *(ageing.weights, ageing.key),
    )
    return [row[0] for row in rows]


def catch_up(
    gallery: Gallery,
    models: FaceModels,
    ageing: Ageing | None,
    case_id: int | None = None,
    progress: Callable[[list[int]], Iterable[int]] = iter,
) -> None:
    """Until a photo has its groups, it is searched for by its own template alone."""
    if not ageing or not (waiting := due(gallery, ageing, case_id)):
        return
    for photo_id in progress(waiting):
        while not _progress(gallery, models, ageing, photo_id):
            pass
    gallery.revise()


def _progress(gallery: Gallery, models: FaceModels, ageing: Ageing, photo_id: int) -> bool:
    """The slow part holds no lock. False if the photo's facts changed meanwhile."""
    facts = gallery.execute(_FACTS, photo_id, ageing.weights).fetchone()
    if facts is None:
        return True
    born, taken, gender, estimate, embedding = facts
    chip = None
    if estimate is None or ageing.generated:
        png = cases.png_of(gallery, photo_id)
        chip = chip_of(models, photos.decode(png)) if png else None
    if estimate is None and chip is not None:
        estimate = models.examiner.estimate([chip])[0].years
    years = Life.of(born, taken, estimate).years
    faces = generated(models, chip, years, gender) if chip is not None and ageing.generated else None
    templates = ageing.templates(np.frombuffer(embedding, "<f4"), years, faces)
    with gallery.transaction():
        if gallery.execute(_FACTS, photo_id, ageing.weights).fetchone() != facts:
            return False
        gallery.execute("UPDATE photos SET estimated_age = ? WHERE id = ?", estimate, photo_id)
        gallery.execute("DELETE FROM templates WHERE photo_id = ? AND age_group IS NOT NULL", photo_id)
        for group, template in enumerate(templates):
            add_template(gallery, photo_id, ageing.key, template, group)
    return True
