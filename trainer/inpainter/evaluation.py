"""How close restored faces come to the bare ones. As in the paper, the rectangle is given."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from stillyou.arrays import Pixels
from stillyou.faces.align import align
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.trainer import covers
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, Tracked, spread_over

TELEA_RADIUS_PX = 3


def inpainting(models: FaceModels, data: Path, tracked: Tracked, limit: int | None) -> Iterator[Figure]:
    for dataset in (Dataset(data, "utkface"), Dataset(data, "fgnet")):
        measured: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for file in tracked([row["file"] for row in spread_over(dataset.table(split="test"), limit)], dataset.name):
            picture = dataset.picture(file)
            if (found := models.central_chip(picture)) is None:
                continue
            face, bare = found
            shown = align(RgbPicture(np.full_like(picture.pixels, 255)), face.landmarks)[..., 0] > 0  # no black margin
            for part in covers.RECTANGLES:
                drawn = covers.put_on(np.zeros_like(picture.pixels), face, partial(covers.rectangle, part=part))
                hole = align(RgbPicture(drawn.pixels), face.landmarks)[..., 0] > 0
                (ours,) = models.examiner.restore([bare], [hole])
                blanked = np.where(hole[..., None], np.uint8(0), bare)
                telea = cv2.inpaint(blanked, hole.astype(np.uint8), TELEA_RADIUS_PX, cv2.INPAINT_TELEA)
                inside = _psnr(ours[hole], bare[hole])
                _, similarity = structural_similarity(ours, bare, channel_axis=2, full=True)  # type: ignore[no-untyped-call]
                for key, value in {
                    ("PSNR", "dB"): _psnr(ours[shown], bare[shown]),
                    ("SSIM", ""): float(similarity[shown].mean()),
                    ("PSNR inside the hole", "dB"): inside,
                    ("PSNR inside the hole, over Telea", "dB"): inside - _psnr(telea[hole], bare[hole]),
                }.items():
                    measured[part, *key].append(value)
        for (part, metric, unit), values in measured.items():
            column, mean = f"{dataset.name}, {part}", float(np.mean(values))
            yield Figure("inpainting", f"{column}: {metric}", mean, unit, len(values), ((metric,), column))


def _psnr(ours: Pixels, truth: Pixels) -> float:
    return float(10 * np.log10(255**2 / max(np.square(ours - truth.astype(float)).mean(), 1e-6)))
