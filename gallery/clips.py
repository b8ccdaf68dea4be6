"""A sighting's clip. It is kept as the little that may be shown, and becomes a video only when someone looks at it."""

import io
from collections.abc import Sequence
from fractions import Fraction

import av
import cv2
import msgspec
import numpy as np

from stillyou.arrays import Box, Pixels
from stillyou.faces import photos, redact
from stillyou.faces.picture import resize

SIDE_PX = 768
MILLISECOND = Fraction(1, 1000)


class Moment(msgspec.Struct, array_like=True):
    time_s: float
    shape: float  # the frame's width over its height
    background: bytes  # JPEG, a few dozen pixels across
    place: Box  # of the head, in shares of the frame
    head: bytes | None  # JPEG; None where it may have been someone else's


def as_mp4(moments: Sequence[Moment]) -> bytes:
    """H.264 that every browser plays. The same moments give the same bytes."""
    shape = moments[0].shape
    size = 2 * max(1, round(SIDE_PX * min(shape, 1) / 2)), 2 * max(1, round(SIDE_PX / max(shape, 1) / 2))
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 8, {"preset": "superfast", "crf": "20", "bf": "0"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.codec_context.time_base, stream.codec_context.thread_count = MILLISECOND, 1
        shown_ms = -1
        for moment in moments:
            frame = av.VideoFrame.from_ndarray(_drawn(moment, size), "rgb24")
            shown_ms = max(round((moment.time_s - moments[0].time_s) * 1000), shown_ms + 1)
            frame.pts, frame.time_base = shown_ms, MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def _drawn(moment: Moment, size: tuple[int, int]) -> Pixels:
    pixels = cv2.resize(photos.decode(moment.background), size, interpolation=cv2.INTER_CUBIC)
    x1, y1, x2, y2 = np.rint(np.multiply(moment.place, size * 2)).astype(int).tolist()
    if moment.head and x1 < x2 and y1 < y2:
        pixels[y1:y2, x1:x2] = resize(photos.decode(moment.head), (x2 - x1, y2 - y1))
    return cv2.rectangle(pixels, (x1, y1), (x2, y2), redact.MARK, 1)
