"""A pack's networks, loaded and ready."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stillyou.arrays import Floats, Pixels, unit
from stillyou.engines.backends import Backend, open_runner
from stillyou.engines.packs import Pack
from stillyou.faces.align import CHIP_PX, align
from stillyou.faces.detect import Detector, Face
from stillyou.faces.examine import Examined, Examiner
from stillyou.faces.picture import Picture, resize

MIN_FACE_PX = 32


@dataclass(frozen=True)
class FoundFaces:
    sure: list[Face]  # with refined landmarks, from left to right
    faint: list[Face]

    def central(self, picture: Picture) -> Face | None:
        """The face nearest the centre, which is the one that a data set's picture is of."""
        return min(
            self.sure or self.faint,
            key=lambda face: float(np.linalg.norm(2 * face.centre - picture.size)),
            default=None,
        )


def find_faces(detector: Detector, picture: Picture, min_face_px: int = MIN_FACE_PX) -> FoundFaces:
    """The faces of a still picture."""
    faces = detector.refine([(picture, face) for face in detector.find(picture, min_face_px)])
    faces.sort(key=lambda face: face.box[0])
    return FoundFaces([f for f in faces if f.score >= detector.sure], [f for f in faces if f.score < detector.sure])


class FaceModels:
    on_gpu = False
    _detector_type = Detector

    def __init__(self, pack: Pack, backend: Backend = Backend.AUTO, threads: tuple[int, int] = (0, 0)) -> None:
        """`threads` are the detector's, and those of each network that takes chips."""
        self.pack = pack
        self.detector = self._detector_type(open_runner(pack.detector, backend, threads[0]), pack.detector.spec)
        self.recogniser = open_runner(pack.recogniser, backend, threads[1])
        self.examiner = Examiner(pack, backend, threads[1])

    def find(self, picture: Picture, min_face_px: int = MIN_FACE_PX) -> FoundFaces:
        return find_faces(self.detector, picture, min_face_px)

    def central_chip(self, picture: Picture) -> tuple[Face, Pixels] | None:
        face = self.find(picture).central(picture)
        return (face, align(picture, face.landmarks)) if face else None

    def warm_up(self) -> None:
        """Do now what would otherwise hold up the cameras when the first face appears."""
        self.examiner.warm_up(1)

    def resident(self, picture: Picture) -> Picture:
        """The picture where these models read it fastest."""
        return picture

    def chips(self, faces: Sequence[tuple[Picture, Face]]) -> list[Pixels]:
        return [align(picture, face.landmarks) for picture, face in faces]

    def recognise(self, faces: Sequence[tuple[Picture, Face]]) -> tuple[list[Pixels], Floats]:
        """The faces' chips and embeddings."""
        chips = self.chips(faces)
        return chips, self.embed(chips)

    def embed(self, chips: Sequence[Pixels]) -> Floats:
        """Unit vectors, (chips, dimensions)."""
        height, width = self.pack.recogniser.spec.size or (CHIP_PX, CHIP_PX)
        if (height, width) != (CHIP_PX, CHIP_PX):
            chips = [resize(chip, (width, height)) for chip in chips]
        return unit(self.recogniser(chips)[0].reshape(len(chips), -1))

    def embed_mended(self, faces: Sequence[Examined]) -> list[Floats | None]:
        """Of each covered face: realigned, and restored too, (2, dimensions)."""
        chips = [chip for face in faces if face.restored is not None for chip in (face.chip, face.restored)]
        pairs = iter(self.embed(chips).reshape(len(chips) // 2, 2, -1) if chips else ())
        return [None if face.restored is None else next(pairs) for face in faces]

    def describe(self) -> str:
        precisions = dict.fromkeys(runner.precision for runner in (self.detector.runner, self.recogniser))
        return f"{self.pack.name} pack on {self.recogniser.backend} ({', '.join(precisions)})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detector.runner.close()
        self.recogniser.close()
        self.examiner.close()


def load_models(pack: Pack, backend: Backend, threads: tuple[int, int] = (0, 0)) -> FaceModels:
    if backend != Backend.TENSORRT:
        return FaceModels(pack, backend, threads)
    from stillyou.faces.gpu.models import GpuModels

    return GpuModels(pack, backend)
