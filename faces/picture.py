"""Pictures that turn into RGB only the part that is asked for, at the size that is asked for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np

from stillyou.arrays import Pixels

Rect = tuple[int, int, int, int]  # x1, y1, x2, y2 in whole pixels


class Picture(ABC):
    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Width and height."""

    @abstractmethod
    def _inside(self, rect: Rect, size: tuple[int, int]) -> Pixels: ...

    def turned(self, turns: int) -> "Picture":
        """By quarter turns, against the clock."""
        return RgbPicture(self.rgb((0, 0, *self.size), self.size)).turned(turns)

    def rgb(self, rect: Rect, size: tuple[int, int]) -> Pixels:
        """`rect` scaled to `size` (width, height). What lies outside the picture is black."""
        x1, y1, x2, y2 = rect
        inside = (max(x1, 0), max(y1, 0), min(x2, self.size[0]), min(y2, self.size[1]))
        if inside == rect:
            return self._inside(rect, size)
        canvas = np.zeros((size[1], size[0], 3), np.uint8)
        left, right = (round((x - x1) * size[0] / (x2 - x1)) for x in inside[0::2])
        top, bottom = (round((y - y1) * size[1] / (y2 - y1)) for y in inside[1::2])
        if right > left and bottom > top:
            canvas[top:bottom, left:right] = self._inside(inside, (right - left, bottom - top))
        return canvas


@dataclass(frozen=True)
class RgbPicture(Picture):
    pixels: Pixels  # (height, width, 3)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def turned(self, turns: int) -> "RgbPicture":
        return RgbPicture(np.ascontiguousarray(np.rot90(self.pixels, turns)))

    def _inside(self, rect: Rect, size: tuple[int, int]) -> Pixels:
        x1, y1, x2, y2 = rect
        return resize(self.pixels[y1:y2, x1:x2], size)


class FramePicture(Picture):
    """A video frame, wherever its pixels are."""

    bt709: bool
    full_range: bool

    @abstractmethod
    def on_host(self) -> "YuvPicture": ...


@dataclass(frozen=True)
class YuvPicture(FramePicture):
    """A video frame as decoders give it: chroma at half the width and height."""

    y: Pixels
    u: Pixels
    v: Pixels
    bt709: bool = False
    full_range: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.y.shape[1], self.y.shape[0]

    def on_host(self) -> "YuvPicture":
        return self

    def turned(self, turns: int) -> "YuvPicture":
        if not turns:
            return self
        y, u, v = (np.ascontiguousarray(np.rot90(plane, turns)) for plane in (self.y, self.u, self.v))
        return YuvPicture(y, u, v, self.bt709, self.full_range)

    def _inside(self, rect: Rect, size: tuple[int, int]) -> Pixels:
        x1, y1, x2, y2 = rect
        chroma = np.s_[y1 // 2 : (y2 + 1) // 2, x1 // 2 : (x2 + 1) // 2]
        planes = [resize(plane, size) for plane in (self.y[y1:y2, x1:x2], self.u[chroma], self.v[chroma])]
        return cv2.transform(cv2.merge(planes), YUV_TO_RGB[self.bt709, self.full_range])


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Scale to `size` (width, height) without aliasing. Halving first is several times as fast as INTER_AREA."""
    while pixels.shape[1] > 2 * size[0] and pixels.shape[0] > 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    return cv2.resize(pixels, size)


def _yuv_to_rgb(bt709: bool, full_range: bool) -> Pixels:
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)
    green = 1 - red - blue
    matrix = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        matrix *= 255 / np.array([219, 224, 224])
    return np.c_[matrix, -matrix @ [0 if full_range else 16, 128, 128]].astype(np.float32)


YUV_TO_RGB = {(bt709, full): _yuv_to_rgb(bt709, full) for bt709 in (False, True) for full in (False, True)}
