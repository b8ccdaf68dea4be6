"""How many faces count as covered: with real masks, and without."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stillyou.faces.models import FaceModels
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, Tracked


def flagged(models: FaceModels, data: Path, tracked: Tracked, limit: int | None) -> Iterator[Figure]:
    """Many of the portraits have beards or clear glasses, and none a cover."""
    mfr2, portraits = Dataset(data, "mfr2"), Dataset(data, "portraits")
    for name, dataset, files in (
        ("mfr2, masked", mfr2, [row["file"] for row in mfr2.table() if row["masked"] == "1"]),
        ("mfr2, bare", mfr2, [row["file"] for row in mfr2.table() if row["masked"] == "0"]),
        ("portraits", portraits, portraits.files()[:limit]),
    ):
        found = (models.central_chip(dataset.picture(file)) for file in tracked(files, name))
        flags = [bool(face and models.examiner.examine([face[1]])[0].cover.counts) for face in found]
        yield Figure("occlusion", f"{name}: flagged", 100 * float(np.mean(flags)), "%", len(flags))
