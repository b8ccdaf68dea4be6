"""Decides which frames, and which parts of them, are worth a detector's time."""

import cv2
import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces.picture import Rect, resize

LOOK_EVERY_S = 0.125
SCAN_EVERY_S = 1.0  # the whole picture, for people who hardly move
CELL_PX = 8  # averaging over a cell takes out sensor noise
MIN_CHANGE = 7  # grey levels


class MotionGate:
    def __init__(self) -> None:
        self._next_look_s = self._next_scan_s = -np.inf
        self._reference: Pixels | None = None

    def due(self, time_s: float) -> bool:
        return time_s >= self._next_look_s - 0.01

    def look(self, luma: Pixels, time_s: float) -> list[Rect] | None:
        """Where the picture has changed since the last look, or None for all of it."""
        self._next_look_s = max(self._next_look_s, time_s - LOOK_EVERY_S / 2) + LOOK_EVERY_S
        height, width = luma.shape
        cells = resize(luma, (max(width // CELL_PX, 1), max(height // CELL_PX, 1)))
        reference, self._reference = self._reference, cells
        if reference is None or reference.shape != cells.shape or time_s >= self._next_scan_s:
            self._next_scan_s = time_s + SCAN_EVERY_S
            return None
        changed = (cv2.absdiff(cells, reference) >= MIN_CHANGE).astype(np.uint8)
        joined = cv2.dilate(changed, np.ones((5, 5), np.uint8))
        outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return [
            (x * CELL_PX, y * CELL_PX, (x + w) * CELL_PX, (y + h) * CELL_PX)
            for x, y, w, h in map(cv2.boundingRect, outlines)
            if changed[y : y + h, x : x + w].sum() >= 2
        ]
