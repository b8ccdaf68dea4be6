"""Age error on UTKFace and FG-NET: clean, and behind the paper's rectangles, which the pipeline has to find itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces.age import Age
from stillyou.faces.align import align
from stillyou.faces.examine import Examined
from stillyou.faces.models import FaceModels, FoundFaces
from stillyou.faces.picture import RgbPicture
from stillyou.trainer import covers
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, Tracked, spread_over
from stillyou.trainer.layouts import is_held_out

Estimate = Callable[[Sequence[Pixels]], list[Age]]
CLEAN = "clean"
OLDEST_DECADE = 80


@dataclass(frozen=True)
class _Aged:
    """The faces of one condition that get an age."""

    rows: list[dict[str, str]]
    faces: list[Examined]

    def column(self, name: str) -> Array:
        return np.array([row[name] for row in self.rows])

    def judge(self, estimate: Estimate, *, restored: bool = True) -> tuple[Floats, Array]:
        """Each face's error in years, and whether its range holds."""
        ages = estimate([face.whole if restored else face.chip for face in self.faces])
        years, low, high = np.array([msgspec.structs.astuple(age) for age in ages]).T
        truth = self.column("age").astype(float)
        return abs(years - truth), (low <= truth) & (truth <= high)


def ages(
    models: FaceModels, data: Path, tracked: Tracked, limit: int | None, runs: Mapping[str, Estimate]
) -> Iterator[Figure]:
    """`runs` are further age models, which get the same chips as the pack's own."""
    for dataset in (Dataset(data, "utkface"), Dataset(data, "fgnet")):
        rows = [row for row in dataset.table(split="test") if dataset.name != "fgnet" or is_held_out(row["person"])]
        rows = spread_over(rows, limit)
        for condition, aged in _conditions(models, dataset, rows, tracked).items():
            name, count = f"{dataset.name}, {condition}", len(aged.rows)
            yield Figure("age", f"{name}: given an age", 100 * count / len(rows), "%", len(rows))
            for run, estimate in {"": models.examiner.estimate, **runs}.items() if count else ():
                label, (errors, held) = f"{run}: {name}" if run else name, aged.judge(estimate)
                model = run or models.pack.name
                if condition != CLEAN:
                    unrestored = float(aged.judge(estimate, restored=False)[0].mean())
                    cell = (model, condition), dataset.name
                    yield Figure("age", f"{label}: MAE without inpainting", unrestored, "years", count, cell)
                cell = (model, condition.replace("covered", "restored")), dataset.name
                yield Figure("age", f"{label}: MAE", float(errors.mean()), "years", count, cell)
                yield Figure("age", f"{label}: the range holds", 100 * float(held.mean()), "%", count)
                if (run, dataset.name, condition) == ("", "utkface", CLEAN):
                    yield from _by_kind(aged, errors, held)


def _conditions(models: FaceModels, dataset: Dataset, rows: list[dict[str, str]], tracked: Tracked) -> dict[str, _Aged]:
    conditions = {name: _Aged([], []) for name in (CLEAN, *(f"{part} covered" for part in covers.RECTANGLES))}
    for row, file in zip(rows, tracked([row["file"] for row in rows], dataset.name), strict=True):
        picture = dataset.picture(file)
        if (face := FoundFaces(models.find(picture).sure, []).central(picture)) is None:
            continue
        chips = {CLEAN: align(picture, face.landmarks)}
        for part in covers.RECTANGLES:
            covered = RgbPicture(covers.put_on(picture.pixels, face, partial(covers.rectangle, part=part)).pixels)
            if again := FoundFaces(models.find(covered).sure, []).central(covered):
                chips[f"{part} covered"] = align(covered, again.landmarks)
        for name, seen in zip(chips, models.examiner.examine(list(chips.values())), strict=True):
            if not seen.cover.hides_age:
                conditions[name].rows.append(row)
                conditions[name].faces.append(seen)
    return conditions


def _by_kind(aged: _Aged, errors: Floats, held: Array) -> Iterator[Figure]:
    decades = np.minimum(aged.column("age").astype(int) // 10 * 10, OLDEST_DECADE)
    kinds = {f"age {n} {'and over' if n == OLDEST_DECADE else f'to {n + 9}'}": decades == n for n in np.unique(decades)}
    for column in ("gender", "group"):
        kinds |= {f"{column} {label}": aged.column(column) == label for label in np.unique(aged.column(column))}
    flagged = np.array([face.cover.counts for face in aged.faces])
    for kind, among in kinds.items():
        count = int(among.sum())
        yield Figure("age", f"{kind}: MAE", float(errors[among].mean()), "years", count)
        yield Figure("age", f"{kind}: the range holds", 100 * float(held[among].mean()), "%", count)
        yield Figure("age", f"{kind}: taken for covered", 100 * float(flagged[among].mean()), "%", count)
