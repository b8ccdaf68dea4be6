"""A data set's faces with their estimated ages, as a matcher takes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces.age import Age
from stillyou.faces.align import CHIP_PX
from stillyou.faces.groups import group_of
from stillyou.faces.models import FaceModels
from stillyou.faces.progress import Order
from stillyou.gallery.ageing import Ageing
from stillyou.gallery.lives import Life
from stillyou.gallery.matching import Entry
from stillyou.gallery.progression import generated
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.trainer.datasets import Dataset


class AgedFace(NamedTuple):
    chip: Pixels
    embedding: Floats
    age: Age


def read(stage: Stage, dataset: Dataset, files: Sequence[str]) -> dict[str, AgedFace]:
    """A picture without a face is like no other."""
    models, faces = stage.models, {}
    for file in stage.tracked(list(dict.fromkeys(files)), dataset.name):
        found = models.central_chip(dataset.picture(file))
        chip = found[1] if found else np.zeros((CHIP_PX, CHIP_PX, 3), np.uint8)
        faces[file] = AgedFace(chip, models.embed([chip])[0] * bool(found), *models.examiner.estimate([chip]))
    return faces


def undated_entry(models: FaceModels, ageing: Ageing | None, chip: Pixels, embedding: Floats, years: float) -> Entry:
    """As enrolment would make it."""
    made = generated(models, chip, years, None) if ageing and ageing.generated else None
    return Entry("", 0, embedding, ageing.templates(embedding, years, made) if ageing else None, Life(years))


def projected(models: FaceModels, chip: Pixels, years: float, to_years: Sequence[float]) -> Floats:
    """The paper's way: the embedding of a probe as generated in the age group of each photo it is compared with."""
    groups, of_photo = np.unique(group_of(np.array(to_years)), return_inverse=True)
    return models.embed(models.examiner.progress([Order(chip, years, group, None) for group in groups]))[of_photo]
