"""Finding people years after their photo, on FG-NET: what each part adds, and what a search makes of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.faces.groups import GENDER_WORDS, MIDDLES, group_of
from stillyou.gallery import ageing_fit, progression, strangers
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.cases import Details
from stillyou.gallery.matching import Matcher
from stillyou.stream.messages import Analysed
from stillyou.tools.benchmarks import aged_faces
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.tools.benchmarks.out_of_fold import Fgnet
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import GAPS_YEARS, Figure, spread_over
from stillyou.trainer.layouts import is_held_out

PLAIN, OWN, WHOLE = "plain cosine", "strength, own template", "age-aware, with dates"
UNSEEN = "people new to the age model"
PLOTTED_GAPS = (0, 3, 6, 10, 15, 20, 30, 100)
RESAMPLES = 1000
ENROLLED = 27
BORN = 1940  # everyone: each case is then as old as any passer-by, which is the hardest gallery
BIRTHS_SPAN_YEARS = 30
CHILD_GALLERIES, CHILDREN_UNDER = 20, 10
TRIED_WEIGHT, GENERATED_PEOPLE = 0.3, 150

Births = Mapping[str, float | None]  # by person


def parts(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    fgnet = Fgnet(stage, data)
    photos, probes = fgnet.embeddings[fgnet.enrolled], fgnet.embeddings[fgnet.probes]
    undated, dated = (dict.fromkeys(fgnet.people, born) for born in (None, BORN))
    spread = dict(zip(dated, np.random.default_rng(0).uniform(0, BIRTHS_SPAN_YEARS, len(dated)), strict=True))
    ways = {
        PLAIN: probes @ photos.T,
        OWN: _without_folds(fgnet, replace(stage.calibration, ageing=None)),
        "with the ageing's cohorts": _scores(fgnet, dated, groups=False),
        "with aged embeddings": _scores(fgnet, dated),
        "age-aware, no dates": _scores(fgnet, undated, aware=True),
        WHOLE: _scores(fgnet, dated, aware=True),
        f"the same, born over {BIRTHS_SPAN_YEARS} years": _scores(fgnet, spread, aware=True),
    }
    for way, scores in ways.items():
        yield from _row("years", way, *fgnet.found(scores))
    unseen = np.flatnonzero([is_held_out(person) for person in fgnet.people[fgnet.enrolled]])
    for way in (PLAIN, "age-aware, no dates", WHOLE):
        yield from _row("years", f"{UNSEEN}: {way}", *fgnet.found(ways[way], unseen))
    yield from _searched(fgnet)
    yield from _gains(fgnet, ways[PLAIN], ways[WHOLE])
    yield from _children(fgnet, {"no dates": undated, "with dates": dated}, limit)
    for way in (PLAIN, OWN, WHOLE):
        found, gaps = fgnet.found(ways[way])
        for low, high in pairwise(PLOTTED_GAPS):
            if (among := (low <= gaps) & (gaps < high)).any():
                share, point = 100 * float(found[among].mean()), (way, float(gaps[among].mean()))
                yield Figure("years", f"{way}, gap from {low} years", share, "%", int(among.sum()), point=point)


def generated_parts(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    """What generated pixels add, in each way that they can be used. The generator is told the true ages."""
    fgnet, models = Fgnet(stage, data), stage.models
    photos, probes, years = fgnet.embeddings[fgnet.enrolled], fgnet.embeddings[fgnet.probes], fgnet.years
    made = np.array([fgnet.generated(photo, years[photo]) for photo in fgnet.enrolled])  # (photos, groups, dimensions)
    projected = [
        aged_faces.projected(models, fgnet.faces[probe].chip, years[probe], years[fgnet.enrolled].tolist())
        for probe in fgnet.probes
    ]
    dated = dict.fromkeys(fgnet.people, BORN)
    ways = {
        PLAIN: probes @ photos.T,
        "cosine, probe projected": (np.array(projected) * photos).sum(2),
        "cosine, photo generated": np.einsum("pd,npd->pn", probes, made[:, group_of(years[fgnet.probes])]),
        OWN: _without_folds(fgnet, replace(stage.calibration, ageing=None)),
        "ageing from generated pairs": _without_folds(fgnet, _fitted_on_generated(stage, data, limit)),
        "ageing from real pairs": _scores(fgnet, dated, generated=0),
        f"the same, generated faces at {TRIED_WEIGHT}": _scores(fgnet, dated, generated=TRIED_WEIGHT),
    }
    for way, scores in ways.items():
        yield from _row("generated", way, *fgnet.found(scores))


def _fitted_on_generated(stage: Stage, data: Path, limit: int | None) -> Calibration:
    """On UTKFace's people, each as generated in every group."""
    utkface, faces = Dataset(data, "utkface"), []
    rows = spread_over(utkface.table(split="val"), max(min(limit or GENERATED_PEOPLE, GENERATED_PEOPLE), 25))
    for row, face in zip(rows, aged_faces.read(stage, utkface, [row["file"] for row in rows]).values(), strict=True):
        made = progression.generated(stage.models, face.chip, float(row["age"]), GENDER_WORDS.get(row["gender"]))
        faces += [ageing_fit.Dated(row["file"], *pair) for pair in zip(MIDDLES, made, strict=True)]
    return replace(stage.calibration, ageing=ageing_fit.fit(faces, stage.calibration))


def _without_folds(fgnet: Fgnet, calibration: Calibration) -> Floats:
    """For a calibration that has seen nothing of FG-NET."""
    gallery = Matcher(calibration, [fgnet.entry(photo, calibration.ageing, BORN) for photo in fgnet.enrolled])
    compared = (gallery.compare(fgnet.probe(photo, BORN)) for photo in fgnet.probes)
    return np.array([each.strengths - each.favours for each in compared])


def _scores(
    fgnet: Fgnet, births: Births, *, groups: bool = True, aware: bool = False, generated: float | None = None
) -> Floats:
    def matcher(calibration: Calibration) -> Matcher:
        ageing = calibration.ageing if groups else None
        if ageing and generated is not None:
            ageing = replace(ageing, generated=generated)
        return Matcher(calibration, [fgnet.entry(n, ageing, births[fgnet.people[n]]) for n in fgnet.enrolled])

    def score(gallery: Matcher, photo: int) -> Floats:
        probe = fgnet.probe(photo, births[fgnet.people[photo]])
        compared = gallery.compare(probe)
        return compared.strengths if aware else compared.strengths - compared.favours

    return fgnet.scores(matcher, score, fgnet.enrolled, fgnet.probes)


def _row(protocol: str, way: str, found: Array, gaps: Array) -> Iterator[Figure]:
    for gap, (low, high) in GAPS_YEARS.items():
        among = (low <= gaps) & (gaps < high)
        share, cell = 100 * float(found[among].mean()), ((way,), f"gap {gap}")
        yield Figure(protocol, f"{way}, gap {gap} years: found", share, "%", int(among.sum()), cell)


def _gains(fgnet: Fgnet, before: Floats, after: Floats) -> Iterator[Figure]:
    """The 90% interval, when the people are drawn again with replacement."""
    count, gains = len(fgnet.enrolled), []
    for people in np.random.default_rng(0).integers(count, size=(RESAMPLES, count)):
        (plain, gaps), (aged, _) = fgnet.found(before, people), fgnet.found(after, people)
        gains.append([100 * (aged[among].mean() - plain[among].mean()) for among in (gaps >= 0, gaps >= 10)])
    for gap, interval in zip(("all gaps", "10 and more"), np.quantile(gains, (0.05, 0.95), 0).T, strict=True):
        for end, value in zip(("at least", "at most"), interval.tolist(), strict=True):
            yield Figure("years", f"gain over plain cosine, {gap}: {end}", value, "points", count)


def _searched(fgnet: Fgnet) -> Iterator[Figure]:
    """By the real stages. Each fold's people are searched for in a gallery that people of other folds fill up. Someone
    whose photo is refused is missed."""
    stage, random = fgnet.stage, np.random.default_rng(0)
    accepted = stage.photos(fgnet.dataset, [fgnet.files[photo] for photo in fgnet.enrolled])
    enrolled = [photo for photo in fgnet.enrolled if fgnet.files[photo] in accepted]
    passes = {photo: stage.still(fgnet.dataset.picture(fgnet.files[photo])) for photo in fgnet.probes}
    yield Figure("years", "search: photos refused", len(fgnet.enrolled) - len(enrolled), "photos", len(fgnet.enrolled))
    for way in ("no dates", "with dates"):
        taken_for: dict[int, set[str]] = {}
        for fold in np.unique(fgnet.folds):
            chosen = sorted(random.permutation(enrolled), key=lambda photo: fgnet.folds[photo] != fold)[:ENROLLED]
            photos = {str(fgnet.people[photo]): accepted[fgnet.files[photo]] for photo in chosen}
            probes = [photo for photo in fgnet.probes if fgnet.folds[photo] == fold]
            details, people = [], [passes[photo] for photo in probes]
            if way == "with dates":
                details = [
                    Details(str(fgnet.people[n]), born=str(BORN), taken=str(BORN + fgnet.years[n])) for n in chosen
                ]
                people = [_filmed_in(BORN + fgnet.years[photo], passes[photo]) for photo in probes]
            alerts = replace(stage, calibration=fgnet.without(fold)).alerts(photos, people, details)
            taken_for |= dict(zip(probes, alerts, strict=True))
        found = np.array([fgnet.people[photo] in taken_for[photo] for photo in fgnet.probes])
        yield from _row("years", f"search, {ENROLLED} enrolled, {way}", found, fgnet.gaps)
        unseen = np.array([is_held_out(person) for person in fgnet.people[fgnet.probes]])
        yield from _row("years", f"{UNSEEN}: search, {way}", found[unseen], fgnet.gaps[unseen])
        wrong = sum(bool(taken_for[photo] - {fgnet.people[photo]}) for photo in fgnet.probes)
        yield Figure("years", f"search, {way}: taken for someone else", wrong, "photos", len(found))


def _filmed_in(year: int, frames: list[Analysed]) -> list[Analysed]:
    clock, changed = datetime(year, 7, 1, tzinfo=UTC).timestamp(), msgspec.structs.replace
    return [changed(analysed, frame=changed(analysed.frame, clock=clock)) for analysed in frames]


def _children(fgnet: Fgnet, conditions: Mapping[str, Births], limit: int | None) -> Iterator[Figure]:
    """Half of the children are enrolled, from any photo, and each photo of the others passes as a short track."""
    stage, random = fgnet.stage, np.random.default_rng(0)
    children = random.permutation(np.flatnonzero(fgnet.years < CHILDREN_UNDER))[:limit]
    staged = [strangers.stage(stage.models, fgnet.dataset.picture(fgnet.files[n]), random) for n in children]
    looks = {photo: [child.photo, *child.looks] for photo, child in zip(children, staged, strict=True) if child}
    children, people = np.array(list(looks)), np.unique(fgnet.people[list(looks)])
    galleries = [
        np.array([random.choice(children[fgnet.people[children] == person]) for person in half])
        for half in (random.permutation(people)[: len(people) // 2] for _ in range(CHILD_GALLERIES))
    ]
    for way, births in conditions.items():
        alerted = np.concatenate([_alerted(fgnet, births, enrolled, looks) for enrolled in galleries])
        condition = f"under {CHILDREN_UNDER}, {way}: alerts, {len(people) // 2} other children enrolled"
        yield Figure("years", condition, 1000 * float(alerted.mean()), "in 1,000", len(children))


def _alerted(fgnet: Fgnet, births: Births, enrolled: Array, looks: Mapping[int, list[Floats]]) -> Array:
    def matcher(calibration: Calibration) -> Matcher:
        entries = [fgnet.entry(photo, calibration.ageing, births[fgnet.people[photo]]) for photo in enrolled]
        return Matcher(calibration, entries, fgnet.stage.rate)

    def over_threshold(gallery: Matcher, photo: int) -> Floats:
        probe = fgnet.probe(photo, births[fgnet.people[photo]])
        strengths = [gallery.compare(probe._replace(embedding=look)).strengths for look in looks[photo]]
        return np.max(strengths, 0) - gallery.threshold

    passing = np.array([photo for photo in looks if fgnet.people[photo] not in fgnet.people[enrolled]])
    return fgnet.scores(matcher, over_threshold, enrolled, passing).max(1) >= 0
