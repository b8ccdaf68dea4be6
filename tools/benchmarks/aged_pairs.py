"""Verification with and without ageing: the AGR-GAN paper's table I."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stillyou.gallery.matching import Matcher, Probe
from stillyou.tools.benchmarks import aged_faces
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, accuracy, spread_over

STRENGTH_SCALE = 20  # brings strengths between -1 and 1, where `accuracy` looks for a threshold


def with_and_without(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    """Neither set has dates, so all ages are estimated."""
    models, ageing = stage.models, stage.calibration.ageing
    for dataset in (Dataset(data, "cacd-vs"), Dataset(data, "lfw")):
        pairs = spread_over(dataset.table("pairs", "test"), limit)
        same, folds = np.array([pair["same"] == "1" for pair in pairs]), np.array([pair["fold"] for pair in pairs])
        faces = aged_faces.read(stage, dataset, [pair[side] for pair in pairs for side in "ab"])
        scores = []
        for pair, _ in zip(pairs, stage.tracked([pair["b"] for pair in pairs], "Projecting"), strict=True):
            photo, probe = faces[pair["a"]], faces[pair["b"]]
            (projected,) = aged_faces.projected(models, probe.chip, probe.age.years, [photo.age.years])
            entry = aged_faces.undated_entry(models, ageing, photo.chip, photo.embedding, photo.age.years)
            (strength,) = Matcher(stage.calibration, [entry]).strengths(Probe(probe.embedding, probe.age))
            scores.append((photo.embedding @ probe.embedding, photo.embedding @ projected, strength / STRENGTH_SCALE))
        for way, column in zip(
            ("recogniser alone", "probe projected", "aged gallery"), np.transpose(scores), strict=True
        ):
            passed = column[same] > np.quantile(column[~same], 0.999)
            for metric, share in (("accuracy", accuracy(column, same, folds)), ("found at FPR 0.1%", passed.mean())):
                condition, cell = f"{dataset.name}, {way}: {metric}", ((dataset.name, metric), way)
                yield Figure("verification", condition, 100 * float(share), "%", len(pairs), cell)
