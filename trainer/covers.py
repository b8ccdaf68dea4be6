"""Draws what people put before their faces, textured and lit like the picture.

Outlines are given in the face's own frame: from between the eyes, across in eye distances, and down in distances from
the eyes to the mouth.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces.detect import Face
from stillyou.faces.picture import resize
from stillyou.trainer import fabrics

Random = np.random.Generator
# The paper's rectangles as (half width, top, bottom). It gives their margins in pixels: these are for UTKFace's photos,
# whose eyes are 85 px apart.
RECTANGLES = {"eyes": (1.02, -0.22, 0.22), "mouth": (0.95, 0.39, 1.61)}
_CIRCLE = np.stack([np.cos(angles := np.arange(24) * np.pi / 12), np.sin(angles)], 1)
_SUBPIXEL = 3  # bits


class Canvas:
    """A picture that covers are laid on, and how much of each pixel they hide."""

    def __init__(self, pixels: Pixels, landmarks: Floats, random: Random, photos: Sequence[Pixels] = ()) -> None:
        self.pixels, self.random, self._photos = pixels, random, photos
        self.hidden = np.zeros(pixels.shape[:2], np.float32)
        self.size = pixels.shape[1], pixels.shape[0]
        self._origin = landmarks[:2].mean(0)
        self._axes = np.array([landmarks[1] - landmarks[0], landmarks[3:].mean(0) - self._origin])
        self.unit_px = float(np.hypot(*self._axes[0]))
        self.nose = float(np.clip((landmarks[2] - self._origin) @ self._axes[0] / max(self.unit_px, 1) ** 2, -0.6, 0.6))
        cheeks = (np.array([(-0.5, 0.45), (0.5, 0.45), (0, 0.2), (0, -0.4), (0, 0.45)]) @ self._axes + self._origin).T
        x, y = cheeks.clip(0, np.array(self.size)[:, None] - 1).astype(int)
        self.skin = np.median(pixels[y, x], axis=0)

    def shape(self, *outlines: Floats, line: float = 0) -> Floats:
        """1 inside the outlines; or on them, if `line` gives their thickness."""
        drawn = np.zeros(self.pixels.shape[:2], np.uint8)
        for outline in outlines:
            points = [((self._origin + outline @ self._axes) * 2**_SUBPIXEL).astype(np.int32)]
            if line:
                cv2.polylines(drawn, points, False, (255,), max(1, round(line * self.unit_px)), cv2.LINE_AA, _SUBPIXEL)
            else:
                cv2.fillPoly(drawn, points, (255,), cv2.LINE_AA, _SUBPIXEL)
        return drawn / np.float32(255)

    def cloth(self) -> Floats:
        return fabrics.cloth(self.size, self.random, self._photos)

    def lay(self, shape: Floats, surface: Floats, *, hides: bool = True, opacity: float = 1) -> None:
        """The surface takes the picture's light, darkens towards its edge, and casts a shadow."""
        random, soft = self.random, cv2.blur(shape, (1 + round(self.unit_px / 5),) * 2)
        grey = cv2.cvtColor(resize(self.pixels, (3, 3)), cv2.COLOR_RGB2GRAY) + np.float32(30)
        light = cv2.resize((grey / grey.mean()) ** random.uniform(0, 0.5), self.size)
        light *= 1 - random.uniform(0, 0.7) * (1 - soft)
        lit = cv2.convertScaleAbs(surface * cv2.merge([light] * 3))
        if np.ptp(self.skin) < 4:  # a grey photo
            lit = cv2.cvtColor(cv2.cvtColor(lit, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        weight = cv2.GaussianBlur(shape, (0, 0), random.uniform(0.3, 0.9)) * np.float32(opacity)
        shaded = cv2.convertScaleAbs(self.pixels * cv2.merge([1 - random.uniform(0, 0.5) * soft] * 3))
        self.pixels = cv2.blendLinear(lit, shaded, weight, 1 - weight)
        if hides:
            self.hidden = np.maximum(self.hidden, shape)

    def paint(self, shape: Floats, colour: Sequence[float] | Array) -> None:
        """Flat and unlit, as an editor would."""
        flat = np.full_like(self.pixels, np.clip(colour, 0, 255))
        self.pixels, self.hidden = cv2.blendLinear(flat, self.pixels, shape, 1 - shape), np.maximum(self.hidden, shape)


def rectangle(canvas: Canvas, part: str, jitter: float = 0) -> None:
    half, top, bottom = RECTANGLES[part]
    left, right, top, bottom = np.array([-half, half, top, bottom]) + canvas.random.normal(0, jitter, 4)
    outline = np.array(
        [(left, min(top, bottom - 0.3)), (right, min(top, bottom - 0.3)), (right, bottom), (left, bottom)]
    )
    white = not jitter or canvas.random.random() < 0.7
    canvas.paint(canvas.shape(outline).round(), (255, 255, 255) if white else fabrics.colour(canvas.random))


def mask(canvas: Canvas) -> None:
    random = canvas.random
    top = random.uniform(0.1, 0.42) if random.random() < 0.9 else random.uniform(0.6, 0.8)  # or slipped off the nose
    ear, chin = top + random.uniform(0, 0.3), random.uniform(1.5, 1.95)
    side = np.array(
        [(0.18, top + 0.02), (0.5, (top + ear) / 2 + 0.04), (1.05, ear), (1.05, ear), (0.95, 1.2), (0.45, chin)]
    )
    outline = np.r_[side, side[::-1] * (-1, 1)] * (random.uniform(0.85, 1.15), 1) + random.normal(0, 0.035, (12, 2))
    outline[:, 0] += canvas.nose * (1 - 1.6 * abs(outline[:, 0]))
    if random.random() < 0.25:
        canvas.paint(canvas.shape(outline), fabrics.colour(random))
        return
    surface = canvas.cloth()
    if random.random() < 0.6:  # straps
        straps = [np.array([outline[n], (np.sign(outline[n, 0]) * 1.3, ear - 0.2)]) for n in (2, 9)]
        canvas.lay(canvas.shape(*straps, line=0.03), surface, hides=False)
    if random.random() < 0.3:  # a valve or a badge
        badge = canvas.shape(_CIRCLE * random.uniform(0.1, 0.28) + random.uniform((-0.6, 0.7), (0.6, 1.3)))[..., None]
        surface = surface + badge * (fabrics.colour(random) - surface)
    canvas.lay(canvas.shape(_rounded(outline)), surface)


def scarf(canvas: Canvas) -> None:
    random, across = canvas.random, np.linspace(-1, 1, 7)
    edge = random.uniform(0.25, 0.85) + random.uniform(-0.1, 0.35) * across**2 + random.normal(0, 0.04, 7)
    outline = np.r_[np.c_[across * random.uniform(1.05, 1.5), edge], [(1.7, 2.6), (-1.7, 2.6)]]
    canvas.lay(canvas.shape(outline), canvas.cloth())


def sunglasses(canvas: Canvas) -> None:
    random, lenses = canvas.random, _lenses(canvas.random)
    tint = random.uniform(5, 50) * random.uniform(0.7, 1.3, 3)
    mirrored = canvas.cloth() * np.float32(random.uniform(0, 0.25 if random.random() < 0.8 else 0.8))
    canvas.lay(canvas.shape(*lenses), mirrored + tint.astype(np.float32), opacity=min(1, random.uniform(0.85, 1.15)))
    _frame(canvas, lenses, hides=True)


def clear_glasses(canvas: Canvas) -> None:
    """They hide nothing."""
    _frame(canvas, _lenses(canvas.random), hides=False)


def hand(canvas: Canvas) -> None:
    random = canvas.random
    turn = cv2.getRotationMatrix2D((0, 0), random.normal(0, 65), random.uniform(0.85, 1.3))[:, :2]
    place = random.uniform((-0.8, 0.1), (0.8, 1.5))
    skin = fabrics.plain(canvas.size, canvas.skin * random.uniform(0.8, 1.2) * random.uniform(0.95, 1.05, 3), random)
    surface = skin if random.random() < 0.85 else canvas.cloth()
    spread = random.uniform(0, 0.12)
    fingers = [
        np.array([(0.27 * n, 0.3), ((0.27 + spread) * n, -random.uniform(0.7, 1.0) + 0.1 * n**2)])
        for n in (-1.5, -0.5, 0.5, 1.5)
    ]
    fingers.append(np.array([(0.4, 0.9), (random.uniform(0.7, 1.1), 0.2)]) * (random.choice([-1, 1]), 1))
    palm = np.array([(-0.55, 0.1), (0.55, 0.1), (0.55, 1.1), (0.4, 3), (-0.4, 3), (-0.55, 1.1)])
    parts = [canvas.shape(finger @ turn + place, line=0.27) for finger in fingers]
    # Each finger is round, which the gaps between them show.
    relief = np.max([cv2.blur(part, (1 + round(canvas.unit_px / 6),) * 2) for part in parts], axis=0)
    back = canvas.shape(palm @ turn + place)
    relief = 1 - random.uniform(0.4, 1) * (1 - np.maximum(relief, cv2.blur(back, (5, 5))))
    canvas.lay(np.max([*parts, back], axis=0), surface * cv2.merge([relief] * 3))


def hat(canvas: Canvas) -> None:
    random = canvas.random
    brim = _CIRCLE * random.uniform((1.2, 0.8), (1.7, 1.0)) + (random.normal(0, 0.15), random.uniform(-1.4, -0.75))
    canvas.lay(canvas.shape(brim), canvas.cloth())


def patch(canvas: Canvas) -> None:
    """A phone, a cup, a railing, somebody's shoulder: a blob, a slab or a stroke."""
    random, kind = canvas.random, canvas.random.random()
    place = random.uniform((-1.1, -0.4), (1.1, 1.6))
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 180), 1)[:, :2]
    if kind < 0.4:
        blob = _rounded(_CIRCLE[::3] * random.uniform(0.5, 1.3, (8, 1)) * random.uniform(0.3, 1.1, 2))
        shape = canvas.shape(blob @ turn + place)
    elif kind < 0.75:
        slab = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * random.uniform((0.15, 0.4), (0.8, 2.2))
        shape = canvas.shape(slab @ turn + place)
    else:
        shape = canvas.shape(place + random.normal(0, 0.5, (5, 2)).cumsum(0), line=random.uniform(0.15, 0.5))
    if random.random() < 0.15:
        canvas.paint(shape, fabrics.colour(random))
    else:
        canvas.lay(shape, canvas.cloth())


_KINDS: dict[Callable[[Canvas], None], float] = {
    mask: 0.32,
    scarf: 0.06,
    sunglasses: 0.13,
    hand: 0.1,
    hat: 0.04,
    patch: 0.13,
    lambda canvas: rectangle(canvas, "eyes", 0.06): 0.1,
    lambda canvas: rectangle(canvas, "mouth", 0.08): 0.12,
}


def cover(canvas: Canvas) -> None:
    """With one thing or another."""
    list(_KINDS)[canvas.random.choice(len(_KINDS), p=list(_KINDS.values()))](canvas)


def put_on(pixels: Pixels, face: Face, kind: Callable[[Canvas], None], seed: int = 0) -> Canvas:
    """One cover on a face of a whole photo, the same for the same seed."""
    canvas = Canvas(pixels, face.landmarks, np.random.default_rng(seed))
    kind(canvas)
    return canvas


def _lenses(random: Random) -> list[Floats]:
    lens = np.sign(_CIRCLE) * abs(_CIRCLE) ** random.uniform(0.45, 1) * random.uniform((0.34, 0.21), (0.48, 0.38))
    lens[:, 0] += lens[:, 1] * random.uniform(-0.15, 0.15)
    lens += (0.53, random.uniform(0, 0.1))
    return [lens, lens * (-1, 1)]


def _frame(canvas: Canvas, lenses: list[Floats], *, hides: bool) -> None:
    random, right = canvas.random, lenses[0]
    arm = np.array([right[22], (1.2, right[22, 1])])
    wires = [*(np.r_[lens, lens[:1]] for lens in lenses), arm, arm * (-1, 1), np.array([right[14], lenses[1][14]])]
    surface = fabrics.plain(canvas.size, fabrics.colour(random) * random.choice([0.15, 0.3, 1]), random)
    canvas.lay(canvas.shape(*wires, line=random.uniform(0.01, 0.07)), surface, hides=hides)


def _rounded(outline: Floats) -> Floats:
    """Chaikin's corner cutting, twice."""
    for _ in range(2):
        following = np.roll(outline, -1, axis=0)
        outline = np.stack([0.75 * outline + 0.25 * following, 0.25 * outline + 0.75 * following], 1).reshape(-1, 2)
    return outline
