"""The protocols: pairs of photos and FG-NET's search across years, by plain cosines; and detection."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.errors import InputError
from stillyou.faces import boxes
from stillyou.faces.detect import Detector, Face
from stillyou.faces.models import MIN_FACE_PX, FaceModels, find_faces
from stillyou.faces.picture import RgbPicture
from stillyou.trainer.datasets import Dataset, clip_frames, clips

Tracked = Callable[[Sequence[str], str], Iterable[str]]  # shows progress through a list of files
GAPS_YEARS = {"under 5": (0, 5), "5 to 9": (5, 10), "10 and more": (10, 200)}
SAME_FACE = 0.4  # intersection over union
FRAMES_APART = 5


@dataclass(frozen=True)
class Figure:
    protocol: str
    condition: str
    value: float
    unit: str
    of: int  # how many pairs, probes or people it was measured on
    cell: tuple[tuple[str, ...], str] | None = None  # its row and column, if a paper has a table of it
    point: tuple[str, float] | None = None  # its line and its place along the axis, if it is plotted


def spread_over(rows: list[dict[str, str]], limit: int | None) -> list[dict[str, str]]:
    """Up to `limit` rows from all parts of a table, which may be sorted by age or person."""
    count = min(limit or len(rows), len(rows))
    return [rows[number * len(rows) // count] for number in range(count)]


@dataclass
class Embedder:
    """Embeds the central face of each picture, once. A picture without a face is like no other."""

    models: FaceModels
    tracked: Tracked = lambda files, _: files
    _known: dict[tuple[str, str], Floats] = field(default_factory=dict)

    def __call__(self, dataset: Dataset, files: Sequence[str]) -> Floats:
        for file in self.tracked(
            [f for f in dict.fromkeys(files) if (dataset.name, f) not in self._known], dataset.name
        ):
            found = self.models.central_chip(dataset.picture(file))
            chip = found[1] if found else np.zeros((112, 112, 3), np.uint8)
            self._known[dataset.name, file] = self.models.embed([chip])[0] * bool(found)
        return np.array([self._known[dataset.name, file] for file in files])


def verification(embed: Embedder, dataset: Dataset) -> Iterator[Figure]:
    pairs = dataset.table("pairs", "test")
    first, second = (embed(dataset, [pair[side] for pair in pairs]) for side in "ab")
    same, folds = (np.array([int(pair[column]) for pair in pairs]) for column in ("same", "fold"))
    yield Figure(dataset.name, "accuracy", 100 * accuracy((first * second).sum(1), same == 1, folds), "%", len(pairs))


def accuracy(scores: Floats, same: Array, folds: Array) -> float:
    """Each fold is judged at the threshold that is best on the others."""
    thresholds = np.linspace(-1, 1, 801)
    right = (scores > thresholds[:, None]) == same  # (thresholds, pairs)
    best = {fold: right[:, folds != fold].sum(1).argmax() for fold in np.unique(folds)}
    return float(np.mean([right[best[fold], folds == fold].mean() for fold in best]))


def across_years(embed: Embedder, dataset: Dataset) -> Iterator[Figure]:
    """Enrol each person's youngest photo. Every later one is a probe against all people."""
    for label, youngest in (("from age 5", 5), ("from infancy", 0)):
        rows = sorted((row for row in dataset.table() if int(row["age"]) >= youngest), key=lambda row: int(row["age"]))
        embeddings = embed(dataset, [row["file"] for row in rows])
        _, enrolled, person = np.unique([row["person"] for row in rows], return_index=True, return_inverse=True)
        ages = np.array([int(row["age"]) for row in rows])
        gaps = ages - ages[enrolled][person]
        probes = ~np.isin(np.arange(len(rows)), enrolled)
        scores = embeddings[probes] @ embeddings[enrolled].T
        own = person[probes, None] == np.arange(len(enrolled))
        found = scores[own] > np.quantile(scores[~own], 0.999)
        first = scores.argmax(1) == person[probes]
        for gap, (low, high) in GAPS_YEARS.items():
            among = (low <= gaps[probes]) & (gaps[probes] < high)
            for measure, hits in (("found", found), ("rank-1", first)):
                condition = f"{label}, gap {gap} years: {measure}"
                yield Figure(dataset.name, condition, 100 * float(hits[among].mean()), "%", int(among.sum()))


def agreement_on_faces(
    pictures: Iterable[tuple[list[Face], list[Face]]], sure: float, min_face_px: int = MIN_FACE_PX
) -> tuple[float, float, int]:
    """From each picture's found faces and the teacher's: the share of its sure ones that were found, the found faces
    a picture where it saw not even a faint one, and the number of its sure ones."""
    hits, false = [], []
    for found, labelled in pictures:
        same = boxes.overlaps([face.box for face in found], [face.box for face in labelled]) > SAME_FACE
        hits += [
            same[:, n].any() for n, face in enumerate(labelled) if face.score >= sure and face.width >= min_face_px
        ]
        false.append((~same.any(1)).sum())
    return float(np.sum(hits) / max(len(hits), 1)), float(np.mean(false)), len(hits)


def detection(
    models: FaceModels, teacher: Detector, data: Path, tracked: Tracked, limit: int | None
) -> Iterator[Figure]:
    """Against the teacher's faces, so the labels are a model's. Many that it is less than certain of are none."""
    portraits, mfr2, scenes = (Dataset(data, name) for name in ("portraits", "mfr2", "scenes"))
    filmed = tracked(clips(data), "clips")
    sets = {
        "clips": (RgbPicture(frame) for clip in filmed for frame in clip_frames(Path(clip), FRAMES_APART)),
        "portraits": map(portraits.picture, tracked(portraits.files()[:limit], "portraits")),
        "mfr2": map(mfr2.picture, tracked([row["file"] for row in mfr2.table()], "mfr2")),
        "scenes": map(scenes.picture, tracked([row["file"] for row in scenes.table(split="test")], "scenes")),
    }
    for name, pictures in sets.items():
        both = [(models.find(picture), find_faces(teacher, picture)) for picture in pictures]
        if not both:
            raise InputError(f"{data}: it holds no {name}. See docs/measurements.md.")
        compared = [(ours.sure, theirs.sure + theirs.faint) for ours, theirs in both]
        for least in (teacher.certain, teacher.sure):
            share, false, faces = agreement_on_faces(compared, least)
            yield Figure("detection", f"{name}: found of the teacher's faces at {least}", 100 * share, "%", faces)
        yield Figure("detection", f"{name}: false faces", false, "a picture", len(both))
