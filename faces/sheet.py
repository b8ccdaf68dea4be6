"""The age sheet: a photo, and the face as generated in every age group."""

import cv2
import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces import marks
from stillyou.faces.examine import Examiner
from stillyou.faces.groups import GENDERS, GROUPS, Gender
from stillyou.faces.progress import every_group

LINE_PX = 26


def age_sheet(examiner: Examiner, chip: Pixels, years: float, gender: Gender | None) -> Pixels:
    """Two rows for a gender. Without one, two for each."""
    rows = []
    for each in [gender] if gender else GENDERS:
        made = examiner.progress(every_group(chip, years, each))
        tiles = [marks.as_generated(face, f"age {group}") for face, group in zip(made, GROUPS, strict=True)]
        note = _note(
            f"Aged as {each}.",
            "A computer's guess,",
            "not photographs. Hair,",
            "weight and beard",
            "may be quite different.",
        )
        rows += [[marks.captioned(chip, f"photo, about age {years:.0f}"), *tiles[:5]], [note, *tiles[5:]]]
    return np.vstack([np.hstack(row) for row in rows])


def _note(*lines: str) -> Pixels:
    tile = np.full((marks.SIDE_PX, marks.SIDE_PX, 3), 235, np.uint8)
    for number, line in enumerate(lines, 2):
        cv2.putText(tile, line, (12, number * LINE_PX + 12), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return tile
