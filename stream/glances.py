"""What an operator needs to set a camera up: a picture with nobody in it, and the size of its faces."""

import math
from collections import defaultdict

from stillyou.faces import boxes, photos, redact
from stillyou.faces.detect import Detector, working_scale
from stillyou.faces.picture import Picture
from stillyou.stream.messages import Analysed, Glance

EVERY_S = 1.0
PREVIEW_EVERY_S = 4.0
PREVIEW_PX = 128  # a face that the detector misses is too coarse here to be known
PROBE_PX = 256


class Glances:
    def __init__(self, detector: Detector, min_face_px: int) -> None:
        self._detector, self._min_face_px = detector, min_face_px
        self._measured_s: dict[int, float] = defaultdict(lambda: -math.inf)
        self._previewed_s = self._measured_s.copy()

    def take(self, analysed: Analysed, picture: Picture) -> list[Glance]:
        frame, glance = analysed.frame, Glance(analysed.frame.source, [], None)
        searched_whole = frame.regions in (None, [(0, 0, *frame.size)])
        if searched_whole and frame.time_s >= self._previewed_s[frame.source] + PREVIEW_EVERY_S:
            self._previewed_s[frame.source] = frame.time_s
            faces = [box for _, box in analysed.faces]
            glance.preview = photos.encode(redact.nobody(picture, min(PREVIEW_PX, max(frame.size) // 6), faces))
        if frame.time_s >= self._measured_s[frame.source] + EVERY_S and (analysed.seen or frame.regions):
            self._measured_s[frame.source] = frame.time_s
            glance.widths_px = [box[2] - box[0] for track, box in analysed.faces if track in analysed.seen]
            glance.widths_px = glance.widths_px or self._small_faces(analysed, picture)
        return [glance] if glance.preview or glance.widths_px else []

    def _small_faces(self, analysed: Analysed, picture: Picture) -> list[float]:
        """Something moves and shows no face. One may be there, too small for the usual scale."""
        if not (regions := analysed.frame.regions) or working_scale(picture.size, self._min_face_px) >= 1:
            return []
        x1, y1, x2, _ = regions[boxes.areas(regions).argmax()]
        left = (x1 + x2 - PROBE_PX) // 2
        top = y1 - PROBE_PX // 8  # where the head is
        window = self._detector.close_up(picture, (left, top, left + PROBE_PX, top + PROBE_PX), PROBE_PX)
        return [face.width for face in self._detector.detect([window])[0] if face.score >= self._detector.sure]
