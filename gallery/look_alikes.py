"""Knows a rejected look-alike again. To take the missing person for one would hide them, so doubt raises the alert."""

import numpy as np

from stillyou.arrays import Floats
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import Gallery

SAME_CHANCE = 1e-6  # that a stranger is this like a rejected pass
LEEWAY = 1.0  # a pass that is more like the case's photo than like the rejected one, by over this, is raised
KNOWN = 200  # a case's latest rejections


def rejection_of(
    gallery: Gallery, calibration: Calibration, ref: str, embedding: Floats, strength: float
) -> int | None:
    """The rejected sighting that shows this person, whose `strength` against the case is given."""
    rows = gallery.execute(
        "SELECT sightings.id, content FROM cases JOIN sightings INDEXED BY sightings_rejected ON cases.id = case_id "
        "JOIN evidence ON sighting_id = sightings.id "
        "WHERE ref = ? AND state = 'rejected' AND kind = 'embedding' AND weights = ? "
        "ORDER BY sightings.id DESC LIMIT ?",
        *(ref, calibration.weights, KNOWN),
    ).fetchall()
    if not rows:
        return None
    (strengths,) = calibration.strengths(embedding[None], np.array([np.frombuffer(row[1], "<f4") for row in rows]))
    same = strengths.max() >= max(calibration.threshold(SAME_CHANCE), strength - LEEWAY)
    return rows[strengths.argmax()][0] if same else None


def likeness(gallery: Gallery, calibration: Calibration, sighting: int, embedding: Floats) -> float | None:
    """The strength against a stored sighting, if these weights have embedded that."""
    stored = gallery.value(
        "SELECT content FROM evidence WHERE sighting_id = ? AND kind = 'embedding' AND weights = ?",
        *(sighting, calibration.weights),
    )
    return calibration.strength(embedding, np.frombuffer(stored, "<f4")) if stored else None
