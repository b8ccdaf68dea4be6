"""What restoring faces does to a search: covered people found, and covered strangers taken for someone."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from stillyou.faces.picture import RgbPicture
from stillyou.gallery.calibration import Restoring
from stillyou.gallery.enrolment import CheckedPhoto
from stillyou.stream.messages import Analysed
from stillyou.tools.benchmarks.false_alerts import Stage, second_photos, strangers
from stillyou.trainer import covers
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure

PEOPLE = 400


def with_and_without(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    lfw, mfr2 = Dataset(data, "lfw"), Dataset(data, "mfr2")
    others = second_photos(lfw)
    photos = stage.photos(lfw, list(others), min(limit or PEOPLE, PEOPLE))
    for name, kind in (("drawn masks", covers.mask), ("drawn sunglasses", covers.sunglasses)):
        files = stage.tracked([others[case] for case in photos], name)
        passes = [_behind(kind, stage, lfw.picture(file), seed) for seed, file in enumerate(files)]
        yield from _found(name, stage, photos, list(photos), passes)

    person = {row["file"]: row["person"] for row in mfr2.table()}
    bare, masked = ([row["file"] for row in mfr2.table() if row["masked"] == flag] for flag in "01")
    photos = {person[file]: photo for file, photo in reversed(stage.photos(mfr2, bare).items())}  # each one's first
    masked = [file for file in masked if person[file] in photos]
    passes = [stage.still(mfr2.picture(file)) for file in stage.tracked(masked, "real masks")]
    yield from _found("real masks", stage, photos, [person[file] for file in masked], passes)

    yield from strangers(stage, data, limit, partial(_behind, covers.mask, stage), "covered", "masked strangers: ")


def _behind(kind: Callable[[covers.Canvas], None], stage: Stage, picture: RgbPicture, seed: int) -> list[Analysed]:
    found = stage.models.central_chip(picture)
    return stage.still(RgbPicture(covers.put_on(picture.pixels, found[0], kind, seed).pixels)) if found else []


def _found(
    name: str, stage: Stage, photos: dict[str, CheckedPhoto], cases: list[str], passes: list[list[Analysed]]
) -> Iterator[Figure]:
    unrestored = replace(stage, calibration=replace(stage.calibration, restoring=Restoring()))
    for how, searching in (("found", stage), ("found without restoring", unrestored)):
        hits = [case in alerts for case, alerts in zip(cases, searching.alerts(photos, passes), strict=True)]
        yield Figure("covered", f"{name}: {how}", 100 * float(np.mean(hits)), "%", len(hits))
