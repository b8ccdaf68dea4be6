"""Does to a photo what a surveillance camera would."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.picture import Picture, resize

SURROUNDINGS = 1.7  # a view's side, in face heights


@dataclass(frozen=True)
class Camera:
    face_px: float
    blur_px: float
    noise: float
    jpeg_quality: int
    gain: tuple[float, ...]  # per channel: exposure and colour cast
    gamma: float
    grey: bool
    cover: str  # "", "mouth" or "eyes": the passer-by's mask or sunglasses
    cover_colour: tuple[int, ...]

    @classmethod
    def random(cls, random: np.random.Generator) -> Self:
        return cls(
            face_px=float(np.exp(random.uniform(np.log(24), np.log(100)))),
            blur_px=random.uniform(0.2, 1.2),
            noise=random.uniform(0, 6),
            jpeg_quality=int(random.integers(25, 90)),
            gain=tuple((random.uniform(0.5, 1.1) * random.uniform(0.9, 1.1, 3)).tolist()),
            gamma=random.uniform(0.7, 1.3),
            grey=random.random() < 0.3,
            cover=str(random.choice(["", "mouth", "eyes"], p=[0.84, 0.11, 0.05])),
            cover_colour=tuple(np.clip(random.uniform(10, 240) + random.normal(0, 25, 3), 0, 255).astype(int).tolist()),
        )

    def view(self, picture: Picture, face: Face, random: np.random.Generator) -> Pixels:
        """One frame with the face in its middle. Shake and noise differ from call to call."""
        square = boxes.square_around(face.box, SURROUNDINGS)
        zoom = 192 / (square[2] - square[0])
        pixels = picture.rgb(square, (192, 192))
        put_on_cover(pixels, (face.landmarks - square[:2]) * zoom, self.cover, self.cover_colour)
        shake = cv2.getRotationMatrix2D((96, 96), random.normal(0, 5), random.uniform(0.92, 1.08))
        shake[:, 2] = shake[:, 2] + random.normal(0, 3, 2)
        side = round((square[2] - square[0]) * self.face_px / face.width)
        pixels = resize(cv2.warpAffine(pixels, shake, (192, 192)), (side, side))
        pixels = cv2.GaussianBlur(pixels, (0, 0), self.blur_px * random.uniform(0.6, 1.4), sigmaY=self.blur_px)
        light = 255 * (pixels / np.float32(255)) ** self.gamma * self.gain + random.normal(0, self.noise, pixels.shape)
        if self.grey:
            light[:] = light.mean(-1, keepdims=True)
        jpeg = cv2.imencode(
            ".jpg", light.clip(0, 255).astype(np.uint8)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
        )[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


def put_on_cover(pixels: Pixels, landmarks: Floats, cover: str, colour: tuple[int, ...]) -> None:
    eyes, mouth = landmarks[:2].mean(0), landmarks[3:].mean(0)
    across, down = landmarks[1] - landmarks[0], mouth - eyes
    if cover == "mouth":
        outline = [(0, 0.25), (0.95, 0.45), (0.85, 1.25), (0.3, 1.75), (-0.3, 1.75), (-0.85, 1.25), (-0.95, 0.45)]
        points = np.array([eyes + x * across + y * down for x, y in outline], np.int32)
        cv2.fillPoly(pixels, [points], colour, cv2.LINE_AA)
    elif cover == "eyes":
        axes = (round(float(np.hypot(*across)) * 0.42), round(float(np.hypot(*down)) * 0.3))
        for x, y in landmarks[:2].astype(int).tolist():
            cv2.ellipse(pixels, (x, y), axes, 0, 0, 360, [c // 5 for c in colour], -1, cv2.LINE_AA)
