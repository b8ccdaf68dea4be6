"""Training pictures for the detector: labelled faces of every size, set into labelled scenes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.picture import resize
from stillyou.trainer import covers, damage
from stillyou.trainer.composites import Composites
from stillyou.trainer.config import Config
from stillyou.trainer.detector.targets import targets
from stillyou.trainer.labelling import CROP_PX, Labelled

Random = np.random.Generator
Shown = tuple[Pixels, list[Face]]
Head = tuple[Pixels, Face]
T = TypeVar("T")
SIDE_PX, LARGE_SIDE_PX = 128, 256
MISTAKEN = 0.3  # the share of mosaics that are built around one of the detector's own false faces
OTHERWISE_COVERED = 0.15  # of the faces: by what the occlusion model has learnt, which only sees faces that are found
_COVERS: tuple[Callable[[covers.Canvas], None], ...] = (
    covers.cover,
    partial(covers.rectangle, part="eyes", jitter=0.06),
)
REFINED_PX = (48, 70)  # how wide a face is when the pipeline takes its landmarks, which is where they count


class Mosaics:
    def __init__(self, crops: Sequence[Labelled], scenes: Sequence[Labelled], config: Config) -> None:
        self._faces, self._scenes, self._config = Composites(crops), scenes, config
        self._peopled = [scene for scene in scenes if scene.rows] or scenes
        self.mistakes: Floats = np.zeros((0, 5), np.float32)  # a scene's index, and a box in it that is no face

    def __call__(self, random: Random) -> dict[str, Array]:
        large = random.random() < 0.2
        side, count = (LARGE_SIDE_PX, self._config.batch_size // 4) if large else (SIDE_PX, self._config.batch_size)
        shown = self.mosaics(random, side, count)
        return {"pixels": np.array([s[0] for s in shown]), "targets": np.array([targets(s[1], side) for s in shown])}

    def mosaics(self, random: Random, side: int, count: int) -> list[Shown]:
        """They share their materials, which take longer to unpack than to place."""
        area = count * (side // SIDE_PX) ** 2
        lists = (self._peopled if random.random() < 0.2 else self._scenes for _ in range(1 + area // 3))
        scenes = [(scene.pixels(), scene.faces()) for scene in (_any(scenes, random) for scenes in lists)]
        heads = [self._head(random, _any(scenes, random)) for _ in range(2 + area * 2 // 3)]
        return [self._mosaic(random, side, heads, scenes) for _ in range(count)]

    def _head(self, random: Random, scene: Shown) -> Head:
        pixels, face = self._faces.draw(random, aside=0.25)
        while random.random() < 0.35:
            fabric = _fabric(scene, random) if random.random() < 0.5 else None
            pixels = damage.covered(pixels, face.landmarks, random, fabric)
        if random.random() < OTHERWISE_COVERED:
            pixels = covers.put_on(pixels, face, _any(_COVERS, random), int(random.integers(2**32))).pixels
        return _turned_aside(pixels, face, random) if random.random() < 0.3 else (pixels, face)

    def _mosaic(self, random: Random, side: int, heads: list[Head], scenes: list[Shown]) -> Shown:
        mistaken = len(self.mistakes) > 0 and random.random() < MISTAKEN
        canvas, faces = self._mistake(random, side) if mistaken else _backdrop(random, side, *_any(scenes, random))
        for _ in range(random.integers(3)):
            _paste_decoy(canvas, faces, _any(heads, random), _any(scenes, random), random)
        widths = np.exp(random.uniform(np.log(11), np.log(48), random.integers(3 * side // SIDE_PX))).tolist()
        first = random.random()
        if first < 0.75:
            widths.insert(
                0, random.uniform(*REFINED_PX) if first < 0.4 and side == SIDE_PX else side * random.uniform(0.2, 0.8)
            )
        for width in widths:
            _paste_face(canvas, faces, _any(heads, random), width, random)
        faces = faces[mistaken:]
        if random.random() < self._config.damaged:
            narrowest = min((face.width for face in faces), default=side)
            canvas = damage.recorded(damage.relit(canvas, random, 0.3), random, min(1, 20 / narrowest))
        if random.random() < 0.25:  # the pipeline pads with black
            faces = _letterbox(canvas, faces, random)
        return damage.grey(canvas) if random.random() < 0.2 else canvas, faces

    def _mistake(self, random: Random, side: int) -> Shown:
        """What was taken for a face, often as large as the pipeline shows it for a second look. It is listed before
        the scene's faces, so that nothing gets pasted over it."""
        row = self.mistakes[random.integers(len(self.mistakes))]
        scene, spot = self._scenes[int(row[0])], Face(row[1:], np.zeros((5, 2), np.float32), 0)
        width = random.uniform(*REFINED_PX) if random.random() < 0.6 else np.exp(random.uniform(np.log(14), np.log(70)))
        matrix = _placing(random, spot.centre, random.uniform(0.3, 0.7, 2) * side, width / spot.width)
        canvas = _warped(scene.pixels(), matrix, (side, side), cv2.BORDER_CONSTANT)
        if not scene.rows and random.random() < 0.25:
            canvas = cv2.transform(canvas, random.permutation(np.eye(3)))
        return damage.relit(canvas, random, 0.8), [face.moved(matrix) for face in (spot, *scene.faces())]


def _any(items: Sequence[T], random: Random) -> T:
    return items[int(random.integers(len(items)))]


def _fabric(scene: Shown, random: Random) -> Pixels:
    """A photo, or lettering on any colour. Neither is a face, and neither may hide the one that wears it."""
    if not scene[1] and random.random() < 0.5:
        return scene[0]
    fabric = np.full((CROP_PX, CROP_PX, 3), 255 * random.random(3) ** 2 * random.random(), np.uint8)
    for _ in range(random.integers(3)):
        word = "".join(map(chr, random.integers(ord("A"), ord("Z") + 1, random.integers(1, 8))))
        place, ink = random.integers((55, 115), (110, 150)).tolist(), random.integers(128, 256, 3).tolist()
        cv2.putText(fabric, word, place, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.3, 0.8), ink, 2, cv2.LINE_AA)
    return 255 - fabric if random.random() < 0.3 else fabric


def _backdrop(random: Random, side: int, pixels: Pixels, faces: list[Face]) -> Shown:
    """A part of a scene: around one of its own faces, or anywhere and any way up."""
    centre, zoom = random.uniform(0.15, 0.85, 2) * pixels.shape[1::-1], np.exp(random.uniform(-1.3, 0.9))
    if faces and random.random() < 0.6:
        face = _any(faces, random)
        zoom = np.clip(np.exp(random.uniform(np.log(14), np.log(side * 0.6))) / face.width, 0.3, 2.5)
        centre = face.centre + random.uniform(-0.3, 0.3, 2) * side / zoom
    turned = not faces and random.random() < 0.4
    matrix = _placing(random, centre, np.full(2, side / 2), zoom, random.uniform(0, 360) if turned else None)
    canvas = _warped(pixels, matrix, (side, side), cv2.BORDER_CONSTANT if faces else cv2.BORDER_REFLECT)
    if not faces and random.random() < 0.25:
        canvas = cv2.transform(canvas, random.permutation(np.eye(3)))
    return damage.relit(canvas, random, 0.8), [face.moved(matrix) for face in faces]


def _paste_face(canvas: Pixels, faces: list[Face], head: Head, width: float, random: Random) -> None:
    pixels, face = head
    reach = min(width * 0.45, len(canvas) / 2)
    places = random.uniform(reach, len(canvas) - reach, (8, 2))
    spots = np.hstack([places - width * 0.8, places + width * 0.8])
    free = places[~boxes.intersections(spots, [other.box for other in faces]).any(1)]
    if not len(free):
        return
    centre, half = face.centre, face.size / 2
    matrix = _placing(random, centre, free[0], width / face.width)
    surroundings = random.uniform(1.15, 1.7, 2) * (1.6 if random.random() < 0.35 else 1)
    _paste(canvas, pixels, matrix, centre, half * surroundings, faces)
    faces.append(replace(face.moved(matrix), score=1.0))


def _paste_decoy(canvas: Pixels, faces: list[Face], head: Head, scene: Shown, random: Random) -> None:
    """An oval of some scene, or of skin as a hand is, so that neither a seam nor a colour gives a face away."""
    pixels, face = head
    centre, half = face.centre, face.size / 2
    if scene[1]:
        pixels = cv2.flip(pixels, 0)
    elif random.random() < 0.6:
        pixels = resize(scene[0], (CROP_PX, CROP_PX))
    else:
        shade = damage.grey(resize(scene[0], (CROP_PX, CROP_PX)))
        shade = cv2.convertScaleAbs(shade, alpha=77 / (cv2.mean(shade)[0] + 1), beta=51)
        pixels = cv2.multiply(cv2.blur(pixels, (41, 41)), shade, scale=1 / 128)
    matrix = _placing(random, centre, random.uniform(0, len(canvas), 2), np.exp(random.uniform(-2, 0)))
    _paste(canvas, pixels, matrix, centre, half * random.uniform(0.8, 1.5, 2), faces)


def _placing(random: Random, source: Floats, place: Floats, zoom: float, degrees: float | None = None) -> Floats:
    """Takes `source` to `place`, mirrored or not, and tilted as heads are."""
    degrees = random.normal(0, 25 if random.random() < 0.3 else 7) if degrees is None else degrees
    stretch = np.exp(random.normal(0, 0.05)) ** np.array([1, -1]) * (random.choice([-1, 1]), 1)
    linear = cv2.getRotationMatrix2D((0, 0), degrees, float(zoom))[:, :2] * stretch
    return np.c_[linear, place - linear @ source]


def _warped(pixels: Pixels, matrix: Floats, size: tuple[int, int], border: int) -> Pixels:
    matrix = matrix.copy()
    while np.hypot(*matrix[0, :2]) < 0.5 and min(pixels.shape[:2]) > 1:  # the warp alone would alias
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5)
        matrix[:, 2] += matrix[:, :2].sum(1) / 2
        matrix[:, :2] *= 2
    return cv2.warpAffine(pixels, matrix, size, borderMode=border)


def _paste(canvas: Pixels, pixels: Pixels, matrix: Floats, centre: Floats, half: Floats, spared: list[Face]) -> None:
    """An oval with a soft edge, which goes behind the faces that are there."""
    place, half = matrix @ np.r_[centre, 1], np.linalg.norm(matrix[:, :2] * half, axis=1)
    size = (canvas.shape[1], canvas.shape[0])
    x1, y1, x2, y2 = boxes.clipped(boxes.grown(np.r_[place - half, place + half], 0), size)
    if x2 <= x1 or y2 <= y1:
        return
    y, x = np.ogrid[y1:y2, x1:x2]
    weight = np.clip(5 * (1 - np.hypot((x - place[0]) / half[0], (y - place[1]) / half[1])), 0, 1).astype(np.float32)
    for face in spared:
        left, top, right, bottom = boxes.clipped(boxes.grown(face.box - (x1, y1, x1, y1), 0), size)
        weight[top:bottom, left:right] = 0
    patch = _warped(pixels, matrix - [[0, 0, x1], [0, 0, y1]], (x2 - x1, y2 - y1), cv2.BORDER_REPLICATE)
    canvas[y1:y2, x1:x2] = cv2.blendLinear(patch, canvas[y1:y2, x1:x2], weight, 1 - weight)


def _turned_aside(pixels: Pixels, face: Face, random: Random) -> tuple[Pixels, Face]:
    """As if on a turning cylinder: most photos look into the camera, and passers-by do not."""
    left, right = face.box[0], face.box[2]
    middle = np.clip(face.landmarks[2, 0], left + 0.1 * face.width, right - 0.1 * face.width)
    far = right if random.random() < 0.5 else left
    before = np.array([-CROP_PX, left, middle, right, 2 * CROP_PX])
    after = before + np.array([0, 0, (far - middle) * random.uniform(0.2, 0.65), 0, 0])
    steps = np.arange(CROP_PX, dtype=np.float32)
    x, y = np.meshgrid(np.interp(steps, after, before).astype(np.float32), steps)
    landmarks = np.c_[np.interp(face.landmarks[:, 0], before, after), face.landmarks[:, 1]]
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR), replace(face, landmarks=landmarks)


def _letterbox(canvas: Pixels, faces: list[Face], random: Random) -> list[Face]:
    """Blacken some edges. A face that loses a third of itself is neither wanted nor wrong."""
    side = len(canvas)
    left, top, right, bottom = (random.integers(0, side // 4, 4) * (random.random(4) < 0.6)).tolist()
    canvas[:top] = canvas[side - bottom :] = canvas[:, :left] = canvas[:, side - right :] = 0
    kept = (left, top, side - right, side - bottom)
    return [
        face if boxes.intersections(face.box, kept)[0, 0] > 0.65 * boxes.areas(face.box)[0] else replace(face, score=0)
        for face in faces
    ]
