"""Composes camera footage: people who walk across a noisy scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.picture import Picture, resize

NOISE = 3.0  # grey levels
BITS_PER_PIXEL = 0.1  # 5 Mbit/s at 1080p and 25 fps, as cameras are set
KEYFRAME_EVERY_S = 2


@dataclass(frozen=True)
class Walk:
    """One person's pass. Places are those of the face, in shares of the picture's width and height."""

    case: str | None  # None for a stranger
    poses: Sequence[Pixels]  # played forwards and backwards, one to a frame
    start_s: float
    end_s: float
    start: tuple[float, float] = (0.1, 0.4)
    end: tuple[float, float] = (0.9, 0.5)


def figure(picture: Picture, face: Face, face_px: float, surroundings: float = 2.0) -> Pixels:
    """The face and what is around it, scaled so that it is `face_px` wide."""
    square = boxes.square_around(face.box, surroundings)
    side = round((square[2] - square[0]) * face_px / face.width)
    return picture.rgb(square, (side, side))


def backdrop(size: tuple[int, int]) -> Pixels:
    """Shading at every scale, and edges, so that neither the encoder nor the detector has an easy time."""
    random = np.random.default_rng(0)
    layers = [resize(random.normal(0, 60 / cells**0.4, (cells, cells, 3)), size) for cells in (3, 12, 50, 200)]
    scene = (np.sum(layers, axis=0) * 0.3 + np.sum(layers, axis=0).mean(-1, keepdims=True) + 120).clip(0, 255)
    for x, y, width, height in (random.random((60, 4)) * (*size, size[0] / 6, size[1] / 4)).astype(int).tolist():
        scene[y : y + height, x : x + width] *= random.uniform(0.7, 1.2)
    return scene.clip(0, 255).astype(np.uint8)


def frames(walks: Sequence[Walk], seconds: float, fps: int, size: tuple[int, int]) -> Iterator[Pixels]:
    """YUV 4:2:0 planes, one below the other."""
    random = np.random.default_rng(0)
    empty = backdrop(size)
    noise = random.normal(0, NOISE, 2 * size[0] * size[1]).round().astype(np.int8)
    for index in range(round(seconds * fps)):
        scene = empty.copy()
        for walk in walks:
            if walk.start_s <= index / fps < walk.end_s:
                share = (index / fps - walk.start_s) / (walk.end_s - walk.start_s)
                x, y = (np.add(walk.start, share * np.subtract(walk.end, walk.start)) * size).tolist()
                turn = index % (2 * len(walk.poses))
                _paste(scene, walk.poses[min(turn, 2 * len(walk.poses) - 1 - turn)], x, y)
        planes = cv2.cvtColor(scene, cv2.COLOR_RGB2YUV_I420)
        luma, offset = planes[: size[1]], random.integers(size[0] * size[1])
        luma[:] = cv2.add(luma, noise[offset : offset + luma.size].reshape(luma.shape), dtype=cv2.CV_8U)
        yield planes


def film(
    path: Path, walks: Sequence[Walk], seconds: float, fps: int = 25, size: tuple[int, int] = (1920, 1080)
) -> None:
    """H.264 as cameras send it: a steady bit rate, and no frame that refers to a later one."""
    with av.open(path, "w") as container:
        options = {"preset": "superfast", "bf": "0", "g": str(KEYFRAME_EVERY_S * fps), "sc_threshold": "0"}
        stream = container.add_stream("libx264", fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.bit_rate = round(BITS_PER_PIXEL * size[0] * size[1] * fps)
        stream.thread_type = "FRAME"
        for planes in frames(walks, seconds, fps, size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def _paste(scene: Pixels, pose: Pixels, x: float, y: float) -> None:
    left, top = round(x - pose.shape[1] / 2), round(y - pose.shape[0] / 2)
    x1, y1, x2, y2 = boxes.clipped((left, top, left + pose.shape[1], top + pose.shape[0]), scene.shape[1::-1])
    if x1 < x2 and y1 < y2:
        scene[y1:y2, x1:x2] = pose[y1 - top : y2 - top, x1 - left : x2 - left]
