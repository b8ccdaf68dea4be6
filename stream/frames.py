"""Turns what a decoder gives into upright pictures with square pixels."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from stillyou.errors import InputError
from stillyou.faces.picture import YuvPicture
from stillyou.stream.ring import MAX_FRAME_PIXELS

PLAIN_FORMATS = ("yuv420p", "yuvj420p")


def is_plain(frame: av.VideoFrame) -> bool:
    """Whether the frame is upright, 8-bit and 4:2:0, as a hardware decoder would give it."""
    return frame.format.name in PLAIN_FORMATS and not frame.rotation and not frame.interlaced_frame


def upright(frame: av.VideoFrame, pixel_aspect: Fraction | None = None) -> YuvPicture:
    """8-bit 4:2:0 frames, the usual kind, are not copied."""
    turns = round(frame.rotation / 90) % 4
    width = round(frame.width * (pixel_aspect or 1))
    if width * frame.height > MAX_FRAME_PIXELS:
        raise InputError(f"{width}x{frame.height} is over the limit of {MAX_FRAME_PIXELS // 10**6} million pixels")
    bt709 = frame.colorspace == Colorspace.ITU709 and not frame.format.is_rgb
    full_range = frame.color_range == ColorRange.JPEG
    if frame.format.name not in PLAIN_FORMATS or width != frame.width:
        matrix = Colorspace.ITU709 if bt709 else Colorspace.ITU601
        try:
            frame = frame.reformat(
                width, frame.height, "yuv420p", dst_colorspace=matrix, dst_color_range=ColorRange.JPEG, threads=1
            )
        except av.FFmpegError:
            raise InputError(f"its pixel format, {frame.format.name}, cannot be converted") from None
        full_range = True
    y, u, v = (
        np.rot90(
            np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width],
            turns,
        )
        for plane in frame.planes
    )
    return YuvPicture(y, u, v, bt709, full_range)
