"""Decides which frames, and which parts of them, are worth a detector's time."""

import cv2
import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces.picture import Rect, resize

LOOK_EVERY_S = 0.125
PASS_EVERY_S = 1.0  # a frame goes on even if nothing moved, so that tracks and sightings end on time
SCAN_EVERY_S = 5.0  # the whole picture, for a face that was missed when it last moved
CELL_PX = 8  # averaging over a cell takes out sensor noise
MIN_CHANGE = 7  # grey levels


class Cadence:
    """Picks frames that are `LOOK_EVERY_S` apart on average."""

    def __init__(self) -> None:
        self._next_s = -np.inf

    def takes(self, time_s: float) -> bool:
        if time_s < self._next_s - 0.01:
            return False
        self._next_s = max(self._next_s, time_s - LOOK_EVERY_S / 2) + LOOK_EVERY_S
        return True


class MotionGate:
    def __init__(self) -> None:
        self._next_scan_s = -np.inf
        self._reference: Pixels | None = None  # each cell as it was last searched, so that slow changes add up

    def look(self, luma: Pixels, time_s: float) -> list[Rect] | None:
        """Where the picture has changed since it was last searched, or None for all of it."""
        height, width = luma.shape
        cells = resize(luma, (max(width // CELL_PX, 1), max(height // CELL_PX, 1)))
        if self._reference is None or self._reference.shape != cells.shape or time_s >= self._next_scan_s:
            self._reference, self._next_scan_s = cells, time_s + SCAN_EVERY_S
            return None
        changed = (cv2.absdiff(cells, self._reference) >= MIN_CHANGE).astype(np.uint8)
        joined = cv2.dilate(changed, np.ones((5, 5), np.uint8))
        outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        regions = []
        for x, y, w, h in map(cv2.boundingRect, outlines):
            if changed[y : y + h, x : x + w].sum() >= 2:
                self._reference[y : y + h, x : x + w] = cells[y : y + h, x : x + w]
                regions.append((x * CELL_PX, y * CELL_PX, (x + w) * CELL_PX, (y + h) * CELL_PX))
        return regions
