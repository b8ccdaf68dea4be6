"""The shared memory through which frames pass from process to process."""

import mmap
import os
from multiprocessing.shared_memory import SharedMemory
from typing import Self

import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces.picture import YuvPicture
from stillyou.stream.messages import Frame, Packets

SLOTS_PER_LANE = 32
FEW_SLOTS = 4
AHEAD_PIXELS = SLOTS_PER_LANE * 1920 * 1080  # how far a file is read ahead, to keep both stages busy through a crowd
MAX_FRAME_PIXELS = 8192 * 8192
# The further a slot lies in its lane, the smaller the frames that reach it.
_SLOT_STARTS = np.cumsum(
    [0, *(2 * (MAX_FRAME_PIXELS if n < FEW_SLOTS else AHEAD_PIXELS // n) for n in range(SLOTS_PER_LANE))]
).tolist()
HEADER_BYTES = 1 << 16  # one byte per slot: whether it is taken. At its end, a pulse for each stage


class Ring:
    """Slots for frames, in one lane for each source that is being read, and a spare one for the analyse stage.

    A lane's reader alone takes its slots, and the stage that last needs a frame frees it, so no lock is needed.
    The memory has no name and is handed on as a file descriptor: it is gone with the last process, however that
    ends. Pages count only once they are written, so a slot costs the size of its frames.
    """

    def __init__(self, fd: int, lanes: int) -> None:
        self.fd, self.spare_lane = fd, lanes
        self._memory = np.frombuffer(mmap.mmap(fd, _size(lanes)), np.uint8)
        self.pulses = self._memory[HEADER_BYTES - 64 : HEADER_BYTES].view(np.uint64)  # each counts up while it works

    @classmethod
    def create(cls, lanes: int) -> Self:
        if hasattr(os, "memfd_create"):  # not bound by the size of /dev/shm, which is 64 MB in a container
            fd = os.memfd_create("stillyou-frames")
            os.ftruncate(fd, _size(lanes))
        else:
            named = SharedMemory(create=True, size=_size(lanes))
            fd = os.dup(named._fd)  # type: ignore[attr-defined]
            named.close()
            named.unlink()
        return cls(fd, lanes)

    def put(self, lane: int, picture: YuvPicture | None, *, ahead: bool = False) -> int | None:
        """Take a free slot of the lane, and copy the picture into it if there is one. None if all are taken."""
        usable = SLOTS_PER_LANE
        if picture:
            usable = min(max(AHEAD_PIXELS // picture.y.size, FEW_SLOTS), SLOTS_PER_LANE) if ahead else FEW_SLOTS
        for slot in range(lane * SLOTS_PER_LANE, lane * SLOTS_PER_LANE + usable):
            if not self._memory[slot]:
                self._memory[slot] = 1
                if picture:
                    y, u, v = self._planes(slot, picture.size)
                    y[:], u[:], v[:] = picture.y, picture.u, picture.v
                return slot
        return None

    def picture(self, frame: Frame) -> YuvPicture:
        """The frame's pixels, valid until it is freed."""
        assert frame.slot is not None
        y, u, v = self._planes(frame.slot, frame.size[::-1] if frame.turns % 2 else frame.size)
        return YuvPicture(y, u, v, frame.bt709, frame.full_range).turned(frame.turns)

    def free(self, frame: Frame | Packets) -> None:
        if frame.slot is not None:
            self._memory[frame.slot] = 0
            frame.slot = None

    def _planes(self, slot: int, size: tuple[int, int]) -> list[Pixels]:
        width, height = size
        lane, place = divmod(slot, SLOTS_PER_LANE)
        start = HEADER_BYTES + lane * _SLOT_STARTS[-1] + _SLOT_STARTS[place]
        planes = []
        for rows, columns in [(height, width), *[((height + 1) // 2, (width + 1) // 2)] * 2]:
            planes.append(self._memory[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return planes


def _size(lanes: int) -> int:
    return HEADER_BYTES + (lanes + 1) * _SLOT_STARTS[-1]
