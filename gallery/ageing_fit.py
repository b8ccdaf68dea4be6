"""Fits an ageing to photos of the same people at known ages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.errors import InputError
from stillyou.faces.groups import MIDDLES, group_of
from stillyou.gallery.ageing import FAR, Ageing, centred, growth
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.fitting import MIN_COHORT_FACES, SAME_PERSON
from stillyou.gallery.lives import Life
from stillyou.gallery.matching import Entry, Matcher, Probe
from stillyou.gallery.restoring import SLACK
from stillyou.gallery.strangers import Stranger

MIN_PEOPLE = 20
MAX_COHORTS, COHORT_PEOPLE = 6, 10  # the mean of fewer people would be somebody's template
COVARIANCE_PRIOR = 600  # faces' worth of the calibration's covariance: one person's photos are no independent sample
DRIFT_PRIOR = 30  # pairs' worth of no drift at all
MAX_PAIRED = 20  # photos of one person
GENERATED = (0.15, 0.3, 0.5)  # the original pixels always count for at least half
MIN_STRANGERS, ENOUGH_STRANGERS = 500, 2000
UPPER = 3e-4  # the share of strangers' pairs whose mean strength stands for their tail


class Dated(NamedTuple):
    person: str
    years: float
    embedding: Floats
    generated: Floats | None = None  # the embeddings of the face as generated in each group


def fit(faces: Sequence[Dated], calibration: Calibration) -> Ageing:
    """Without margins, and without generated faces."""
    people = np.unique([face.person for face in faces], return_inverse=True)[1]
    years, embeddings = np.array([face.years for face in faces]), np.array([face.embedding for face in faces])
    each = [own for person in np.unique(people) if np.ptp(years[own := np.flatnonzero(people == person)])]
    if len(each) < MIN_PEOPLE:
        raise InputError(f"{len(each)} people have photos at two ages. At least {MIN_PEOPLE} are needed.")
    cohorts = _by_age(years, people)
    means = np.array([*calibration.means, *(embeddings[own].mean(0) for own in cohorts)], np.float32)
    residues = centred(embeddings, means)
    dimensions, usual = embeddings.shape[1], calibration.covariances.mean(0)
    covariances = [_covariance(embeddings[own], residues, usual) for own in cohorts]

    # Within-class covariance normalisation (Hatch et al., 2006), taken halfway: so few people show only some of it.
    wandering = np.concatenate([residues[own] - residues[own].mean(0) for own in each])
    values, vectors = np.linalg.eigh(wandering.T @ wandering)
    steadying = (vectors * (1 + values / values.mean()) ** -0.5) @ vectors.T
    ageing = Ageing(
        calibration.weights,
        len(each),
        means,
        np.array(covariances, np.float32).reshape(-1, dimensions, dimensions),
        steadying.astype(np.float32),
        np.zeros((2, dimensions, dimensions), np.float32),
        np.zeros(2),
    )
    kept = [own[np.linspace(0, len(own) - 1, min(len(own), MAX_PAIRED)).astype(int)] for own in each]
    younger, older = np.array([(a, b) for own in kept for a in own for b in own if years[a] < years[b]]).T
    lasting, steps = ageing.person(embeddings), growth(years[younger], years[older])[:, None]
    drifts = [_drift(lasting[a], lasting[b], steps) for a, b in ((older, younger), (younger, older))]
    return replace(ageing, drifts=np.array(drifts, np.float32))


def _by_age(years: Floats, people: Array) -> list[Array]:
    count = min(MAX_COHORTS, len(years) // MIN_COHORT_FACES)
    parts = np.array_split(np.argsort(years, kind="stable"), count) if count else []
    return [own for own in parts if len(set(people[own])) >= COHORT_PEOPLE]


def _covariance(own: Floats, everyone: Floats, usual: Floats) -> Floats:
    """Of a cohort. It borrows from the set's other faces, and from the calibration's strangers."""
    own = own - own.mean(0)
    scatter = own.T @ own + 0.2 * everyone.T @ everyone + COVARIANCE_PRIOR * usual
    return scatter / (len(own) + 0.2 * len(everyone) + COVARIANCE_PRIOR)


def _drift(before: Floats, after: Floats, steps: Floats) -> Floats:
    """By ridge regression, the matrix with which `after` is about `before + step * before @ drift`, but for the
    likeness that is simply lost with each step."""
    design = np.c_[np.ones_like(steps), steps]
    kept = design @ np.linalg.lstsq(design, (before * after).sum(1, keepdims=True))[0]
    inputs = kept * steps * before
    return np.linalg.solve(
        inputs.T @ inputs + DRIFT_PRIOR * np.eye(before.shape[1]), inputs.T @ (after - kept * before)
    )


def weighed(ageing: Ageing, faces: Sequence[Dated], calibration: Calibration, generator: str) -> Ageing:
    """With the weight of generated faces that gains most, if it clearly gains on both halves of the people when the
    ageing is fitted on the other. It gains if it lifts people's photos of other ages further than it lifts strangers.
    The margins grow by what it does lift those."""
    names = sorted({face.person for face in faces})
    lifts = []
    for half in (set(names[0::2]), set(names[1::2])):
        try:
            other = fit([face for face in faces if face.person not in half], calibration)
        except InputError:
            return ageing
        tried = (replace(calibration, ageing=replace(other, generated=weight)) for weight in (0, *GENERATED))
        without, *others = (_own_and_tail([face for face in faces if face.person in half], each) for each in tried)
        lifts.append(np.subtract(others, without))
    own, tail = np.moveaxis(np.array(lifts), 2, 0)  # (halves, weights)
    gains = (own - tail).min(0)
    if gains[best := int(gains.argmax())] <= SLACK:
        return ageing
    margins = ageing.margins + max(tail[:, best].mean(), 0)
    return replace(ageing, generator=generator, generated=GENERATED[best], margins=margins)


def _own_and_tail(faces: Sequence[Dated], calibration: Calibration) -> tuple[float, float]:
    """The strength of people, and of their look-alikes, at a far step from a photo that has generated faces."""
    enrolled = [face for face in faces if face.generated is not None]
    strengths = _strengths(calibration, enrolled, [(face.years, face.embedding[None]) for face in faces])
    own = np.array([[face.person == other.person for other in enrolled] for face in faces])
    far = np.array([abs(growth(np.array([other.years for other in enrolled]), face.years)) >= FAR for face in faces])
    if not (own & far).any() or not (far & ~own).any():
        return 0, 0
    return float(strengths[own & far].mean()), _tail(strengths[far & ~own], 0.01)


def with_margins(ageing: Ageing, people: Sequence[Stranger], calibration: Calibration) -> Ageing:
    """The calibration's tail was measured on photos' own templates. The margins bring strangers back under it."""
    aged = [(person.age.years, person) for person in people if person.age][:ENOUGH_STRANGERS]
    if len(aged) < MIN_STRANGERS:
        raise InputError(f"{len(aged)} strangers are too few to measure an ageing on. Give at least {MIN_STRANGERS}.")
    years, photos = np.array([age for age, _ in aged]), np.array([person.photo for _, person in aged])
    enrolled = [Dated("", age, person.photo) for age, person in aged]
    passing = [(age, np.vstack([person.photo, person.looks])) for age, person in aged]
    measured = replace(calibration, ageing=replace(ageing, margins=np.zeros(2)))
    strengths, before = (_strengths(measured, enrolled, passing, groups=groups) for groups in (True, False))
    different = (calibration.strengths(photos, photos) < SAME_PERSON) & ~np.eye(len(aged), dtype=bool)
    far = abs(growth(years, MIDDLES[group_of(years)][:, None])) >= FAR
    # Strangers who are all of one age say nothing about far steps, which then take the same margin.
    kinds = [different & kind if (different & kind).sum() * UPPER >= 20 else different for kind in (~far, far)]
    promised = calibration.threshold(UPPER / np.e)  # the mean of an exponential tail
    # A sample may hold people twice, who lift both tails alike.
    excess = [_tail(strengths[kind], UPPER) - max(promised, _tail(before[kind], UPPER)) for kind in kinds]
    return replace(ageing, margins=np.clip(excess, 0, None))


def _strengths(
    calibration: Calibration, enrolled: Sequence[Dated], passing: Sequence[tuple[float, Floats]], *, groups: bool = True
) -> Floats:
    """Of each passer-by's strongest look, at their age, (passing, enrolled)."""
    ageing = calibration.ageing
    assert ageing
    # Everyone is born at time 0, so that the time of the footage is the age of the passer-by. All photos are old.
    entries = [
        Entry(
            "",
            0,
            face.embedding,
            ageing.templates(face.embedding, face.years, face.generated),
            Life(face.years, 0, -100),
        )
        for face in enrolled
    ]
    matcher = Matcher(calibration, entries if groups else [entry._replace(aged=None) for entry in entries])
    return np.array(
        [np.max([matcher.strengths(Probe(look, None, age)) for look in looks], 0) for age, looks in passing]
    )


def _tail(strengths: Floats, share: float) -> float:
    return float(np.sort(strengths)[-int(share * len(strengths)) - 1 :].mean())
