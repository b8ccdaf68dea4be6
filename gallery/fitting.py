"""Fits a calibration to a sample of strangers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from stillyou.arrays import Floats, unit
from stillyou.errors import InputError
from stillyou.gallery.calibration import Calibration, Tail
from stillyou.gallery.strangers import Stranger

MIN_PEOPLE = 100
PEOPLE_PER_COHORT = 150
MAX_COHORTS = 48
MIN_COHORT_FACES = 60  # the mean of a few would be somebody's template
PRIOR = 60  # how many faces' worth of the pooled covariance each cohort starts with
SAME_PERSON = 6.0  # two photos this strong show one person twice, and are no pair of strangers
RAREST = 1e-4  # beyond it, people who are in the sample twice outnumber strangers who look alike
MIN_PAIRS = 50  # above the rarest strength that is measured
_NO_TAIL = Tail(0, 1, 1)


def fit(people: Sequence[Stranger], weights: str, base: Calibration | None = None) -> Calibration:
    """With the pack's calibration as `base`, the site's cohorts join its own and the threshold can only rise."""
    people = [people[index] for index in np.random.default_rng(0).permutation(len(people))]
    if (count := _distinct(people[:4000])) < MIN_PEOPLE:
        raise InputError(f"about {count} different people are too few. Give at least {MIN_PEOPLE}; 1,000 are better.")
    halves = people[0::2], people[1::2]
    # A cohort flatters the people it was made from, so each half is scored by the other's.
    strengths = np.concatenate([_pairs(_cohorts(one, weights, base), other) for one, other in (halves, halves[::-1])])
    chance = max(RAREST, MIN_PAIRS / len(strengths))
    common, rare = np.quantile(strengths, [1 - 10 * chance, 1 - chance]).tolist()
    tail = Tail(rare, chance, rare - common)
    if base:  # its slope was measured further out
        tail = Tail(max(rare, base.threshold(tail.chance)), tail.chance, base.tail.decade)
    if tail.decade <= 0:
        raise InputError("the pack tells none of these faces apart.")
    return replace(_cohorts(people, weights, base), tail=tail)


def _distinct(people: Sequence[Stranger]) -> int:
    """Someone who passes the camera ten times counts once."""
    if not people:
        return 0
    photos = np.array([person.photo for person in people])
    centred = unit(photos - photos.mean(0))
    return round(float((1 / (centred @ centred.T > 0.7).sum(1).clip(1)).sum()))


def _cohorts(people: Sequence[Stranger], weights: str, base: Calibration | None) -> Calibration:
    faces = np.concatenate([[person.photo, person.looks[0], person.looks[-1]] for person in people]).astype(np.float32)
    count, dimensions = min(MAX_COHORTS, math.ceil(len(people) / PEOPLE_PER_COHORT)), faces.shape[1]
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 20, 0.0)
    _, labels, _ = cv2.kmeans(faces, count, np.empty(0, np.int32), stop, 1, cv2.KMEANS_PP_CENTERS)
    members = [own for cohort in range(count) if len(own := faces[labels.ravel() == cohort]) >= MIN_COHORT_FACES]
    means = np.array([own.mean(0) for own in members])
    residues = [own - mean for own, mean in zip(members, means, strict=True)]
    scatters = np.array([residue.T @ residue for residue in residues])
    # Few people leave most directions unmeasured: those take the base's spread, or an even one.
    pooled = scatters.sum(0) / len(faces)
    prior = base.covariances.mean(0) if base else np.eye(dimensions) * np.trace(pooled) / dimensions
    pooled = (len(people) * pooled + dimensions * prior) / (len(people) + dimensions)
    covariances = [(scatter + PRIOR * pooled) / (len(r) + PRIOR) for scatter, r in zip(scatters, residues, strict=True)]
    if base:
        means, covariances = np.concatenate([base.means, means]), [*base.covariances, *covariances]
    cosines = faces[0:3000:3] @ faces[2:3000:3].T  # photos against last looks
    cosines = cosines[~np.eye(len(cosines), dtype=bool)]
    overall = base.overall if base else (float(cosines.mean()), max(float(cosines.std()), 1e-6))
    return Calibration(
        weights, len(people), np.array(means, np.float32), np.array(covariances, np.float32), overall, _NO_TAIL
    )


def _pairs(calibration: Calibration, people: Sequence[Stranger]) -> Floats:
    """Each person's strongest look against each other person's photo. A few thousand people measure all there is.

    Their own photo counts as a look too, which leaves a margin for a gallery and a crowd of one age or origin.
    """
    people = people[:4000]
    photos = np.array([person.photo for person in people])
    strongest = calibration.strengths(photos, photos)
    different = (strongest < SAME_PERSON) & ~np.eye(len(people), dtype=bool)
    for step in range(max(len(person.looks) for person in people)):
        looks = np.array([person.looks[min(step, len(person.looks) - 1)] for person in people])
        strongest = np.maximum(strongest, calibration.strengths(photos, looks))
    return strongest[different]
