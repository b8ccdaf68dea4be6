"""The detector learns where the teacher found faces in the clean, full-sized pictures."""

from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from stillyou.arrays import Pixels
from stillyou.engines import heads
from stillyou.errors import UsageError
from stillyou.faces import boxes
from stillyou.faces.detect import Face, suppress
from stillyou.faces.picture import resize
from stillyou.trainer import labelling
from stillyou.trainer.config import Config
from stillyou.trainer.detector import targets
from stillyou.trainer.detector.mosaics import SIDE_PX, Mosaics
from stillyou.trainer.detector.network import Student
from stillyou.trainer.evaluation import agreement_on_faces
from stillyou.trainer.labelling import Cache
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer

VALIDATED = 400  # mosaics
REVIEWED = 500  # scenes
DOUBTFUL = 0.2  # a score that is worth teaching against, where there is no face
REMEMBERED = 5000  # mistakes


class DetectorRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "yunet", "closer_look": False}
    review_every = 750

    def __init__(self, config: Config, cache: Cache) -> None:
        if not config.scenes:
            raise UsageError('the detector needs "scenes" to learn what is not a face. See docs/training.md.')
        crops, scenes = cache.splits(config.faces, labelling.crop), cache.splits(config.scenes, labelling.scene)
        self.helpers = nn.Identity()
        self.draw = self._drawn = Mosaics(crops.train, scenes.train, config)
        self._reviewed = scenes.train
        held_out, random = Mosaics(crops.val, scenes.val, config), np.random.default_rng(0)
        self._mosaics = held_out.mosaics(random, SIDE_PX, min(VALIDATED, 4 * len(crops.val)))
        self._scenes = [(scene.pixels(), scene.faces()) for scene in scenes.val[:VALIDATED]]

    @staticmethod
    def network(config: Config) -> nn.Module:
        return Student(config.network)

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        return targets.losses(torch.cat(network(as_input(batch["pixels"])), 1).float(), batch["targets"])

    def review(self, network: nn.Module, memory: Tensor, random: np.random.Generator) -> Tensor:
        """Look for false faces in the scenes (the bootstrapping of Sung and Poggio, 1998). Left to chance, a mosaic
        would rarely show a wheel or a badge at the size at which it fools the network."""
        rows = []
        for index in random.permutation(len(self._reviewed))[:REVIEWED]:
            pixels, faces = self._reviewed[index].pixels(), self._reviewed[index].faces()
            for zoom in (random.uniform(0.7, 1.1), random.uniform(0.2, 0.45)):
                size = np.maximum(np.multiply(pixels.shape[1::-1], zoom).round(), 1).astype(int).tolist()
                found = [face.box / zoom for face in _found(network, resize(pixels, size), DOUBTFUL)]
                touching = boxes.overlaps(found, [face.box for face in faces]).sum(1) > 0.1
                rows += [(index, *box) for box, real in zip(found, touching, strict=True) if not real]
        return torch.cat([memory.reshape(-1, 5), torch.tensor(np.reshape(rows, (-1, 5))).float()])[-REMEMBERED:]

    def remember(self, memory: Tensor) -> None:
        mistakes = memory.reshape(-1, 5).numpy()
        self._drawn.mistakes = mistakes[mistakes[:, 0] < len(self._reviewed)]  # a set may have shrunk since

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        mosaics = [(_found(network, pixels), faces) for pixels, faces in self._mosaics]
        scenes = [(_found(network, pixels), faces) for pixels, faces in self._scenes]
        figures: dict[str, float] = {}
        for name, pictures in (("mosaics", mosaics), ("scenes", scenes)):
            share, false, _ = agreement_on_faces(pictures, targets.SURE, min_face_px=16)
            figures |= {f"{name}: share of faces found": share, f"{name}: false faces a picture": false}
        misses = [
            np.linalg.norm(face.landmarks - true.landmarks, axis=1).mean() / true.width
            for found, wanted in mosaics
            for face in found
            for true in wanted
            if true.width >= 48 and boxes.overlaps(face.box, true.box)[0, 0] > 0.5
        ]
        if misses:
            figures["landmark error, in face widths"] = float(np.median(misses))
        shown = zip(self._mosaics[:48], mosaics, strict=False)
        return figures, [_marked(pixels, found) for (pixels, _), (found, _) in shown]


def _found(network: nn.Module, pixels: Pixels, least: float = targets.SURE) -> list[Face]:
    padded = np.pad(pixels, [(0, -side % 32) for side in pixels.shape[:2]] + [(0, 0)])
    outputs = [output[0].cpu().numpy() for output in infer(network, padded[None])]
    scores, corners, landmarks = heads.yunet(outputs, padded.shape[1], least)
    return [Face(corners[n], landmarks[n], float(scores[n])) for n in suppress(corners, scores)]


def _marked(pixels: Pixels, faces: list[Face]) -> Pixels:
    pixels = pixels.copy()
    for face in faces:
        x1, y1, x2, y2 = boxes.grown(face.box, 0)
        cv2.rectangle(pixels, (x1, y1), (x2, y2), (0, 255, 0))
        for x, y in face.landmarks.round().astype(int).tolist():
            cv2.circle(pixels, (x, y), 1, (255, 255, 0), -1)
    return pixels
