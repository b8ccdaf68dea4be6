"""Checks faces for covers, sets covered ones straight and restores them, and estimates or changes their age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.engines.backends import Backend, open_runner
from stillyou.engines.packs import Pack
from stillyou.engines.runner import Runner
from stillyou.faces.age import Age, read_age
from stillyou.faces.align import CHIP_PX, similarity
from stillyou.faces.occlusion import Cover
from stillyou.faces.progress import Order, progressed
from stillyou.faces.restore import restored


@dataclass(frozen=True)
class Examined:
    chip: Pixels  # aligned anew, if it is covered
    cover: Cover
    restored: Pixels | None  # only of a face that counts as covered

    @property
    def whole(self) -> Pixels:
        return self.chip if self.restored is None else self.restored


class Examiner:
    """Each network is loaded when it is first needed."""

    def __init__(self, pack: Pack, backend: Backend, threads: int) -> None:
        self._pack, self._backend, self._threads = pack, backend, threads
        self._opened: list[Runner[Any]] = []

    def examine(self, chips: Sequence[Pixels]) -> list[Examined]:
        if not chips:
            return []
        odds, points = self._occlusion(chips)
        covers = [Cover(mask) for mask in odds.reshape(-1, CHIP_PX, CHIP_PX) > 0]
        faces = [Examined(chip, cover, None) for chip, cover in zip(chips, covers, strict=True)]
        covered = {n: _realigned(face, points[n]) for n, face in enumerate(faces) if face.cover.counts}
        holes = [face.cover.hole() for face in covered.values()]
        for (n, face), pixels in zip(
            covered.items(), self.restore([f.chip for f in covered.values()], holes), strict=True
        ):
            faces[n] = replace(face, restored=pixels)
        return faces

    def restore(self, chips: Sequence[Pixels], holes: Sequence[Array]) -> list[Pixels]:
        return restored(self._inpainter, chips, holes) if chips else []

    def ages(self, faces: Sequence[Examined]) -> list[Age | None]:
        """None for a face that is too covered to judge."""
        estimates = iter(self.estimate([face.whole for face in faces if not face.cover.hides_age]))
        return [None if face.cover.hides_age else next(estimates) for face in faces]

    def estimate(self, chips: Sequence[Pixels]) -> list[Age]:
        if not chips:
            return []
        years, shares = self._age(chips)
        return list(map(read_age, years.ravel().tolist(), shares[:, 0]))

    def progress(self, orders: Sequence[Order]) -> list[Pixels]:
        return progressed(self._progression, orders) if orders else []

    def warm_up(self, count: int) -> None:
        for runner in (self._occlusion, self._inpainter, self._age):
            runner(np.zeros((count, CHIP_PX, CHIP_PX, 3), np.uint8))

    def close(self) -> None:
        for runner in self._opened:
            runner.close()

    @cached_property
    def _occlusion(self) -> Runner[Any]:
        return self._open("occlusion")

    @cached_property
    def _inpainter(self) -> Runner[Any]:
        return self._open("inpainter")

    @cached_property
    def _age(self) -> Runner[Any]:
        return self._open("age")

    @cached_property
    def _progression(self) -> Runner[Any]:
        return self._open("progression")

    def _open(self, role: str) -> Runner[Any]:
        self._opened.append(open_runner(self._pack.models[role], self._backend, self._threads))
        return self._opened[-1]


def _realigned(face: Examined, points: Floats) -> Examined:
    """A detector can only guess at hidden landmarks. The occlusion model has learnt to guess better."""
    matrix, size = similarity(points), (CHIP_PX, CHIP_PX)
    chip = cv2.warpAffine(face.chip, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    mask = face.cover.pixels.astype(np.uint8) * np.uint8(255)
    cover = Cover(cv2.warpAffine(mask, matrix, size, borderMode=cv2.BORDER_REPLICATE) > 127)
    return Examined(chip, cover, None) if cover.counts else face
