"""The CUDA kernels between a decoded frame and a face. Each has a twin on the CPU, and is tested against it."""

import math
from typing import Any

from numba import cuda
from numba.extending import register_jitable
from numpy import float32

Values = Any  # an array or a tuple, as a kernel sees it
HALF, ONE = float32(0.5), float32(1)  # a plain 0.5 would make the arithmetic double
FIELDS = 15  # of a candidate: the score, the box, five landmarks


@register_jitable
def _bilinear(nv12: Values, top: int, step: int, offset: int, width: int, height: int, x: Any, y: Any) -> Any:
    """From the plane that starts in row `top` and column `offset`, and has a value in every `step` bytes."""
    x, y = min(max(x, float32(0)), float32(width - 1)), min(max(y, float32(0)), float32(height - 1))
    column, row = int(x), int(y)
    across, down = x - float32(column), y - float32(row)
    left, right = column * step + offset, min(column + 1, width - 1) * step + offset
    upper, lower = top + row, top + min(row + 1, height - 1)
    above = float32(nv12[upper, left]) * (ONE - across) + float32(nv12[upper, right]) * across
    below = float32(nv12[lower, left]) * (ONE - across) + float32(nv12[lower, right]) * across
    return above * (ONE - down) + below * down


@cuda.jit(cache=True)
def warp(nv12: Values, size: Values, colours: Values, affine: Values, taps: int, batch: Values, index: int) -> None:
    """Fill `batch[index]` with RGB from an NV12 frame, black outside it: a letterboxed input, or an aligned chip.

    `affine` takes an output pixel to the frame, where `taps` by `taps` pixels are averaged so that nothing aliases.
    Twins: `YuvPicture.rgb` and `align`.
    """
    width, height = size
    columns = batch.shape[2]
    for pixel in range(cuda.grid(1), batch.shape[1] * columns, cuda.gridsize(1)):
        row, column = pixel // columns, pixel % columns
        x = affine[0] * float32(column) + affine[1] * float32(row) + affine[2]
        y = affine[3] * float32(column) + affine[4] * float32(row) + affine[5]
        inside = -HALF <= x <= float32(width) - HALF and -HALF <= y <= float32(height) - HALF
        luma, blue, red = float32(0), float32(0), float32(0)
        for tap in range(taps * taps if inside else 0):
            at_x = x + float32(tap % taps) - float32(taps - 1) * HALF
            at_y = y + float32(tap // taps) - float32(taps - 1) * HALF
            luma += _bilinear(nv12, 0, 1, 0, width, height, at_x, at_y)
            at_x, at_y = (at_x - HALF) * HALF, (at_y - HALF) * HALF
            blue += _bilinear(nv12, height, 2, 0, (width + 1) // 2, (height + 1) // 2, at_x, at_y)
            red += _bilinear(nv12, height, 2, 1, (width + 1) // 2, (height + 1) // 2, at_x, at_y)
        for channel in range(3):
            k = 4 * channel
            value = (colours[k] * luma + colours[k + 1] * blue + colours[k + 2] * red) / float32(taps * taps)
            batch[index, row, column, channel] = min(max(int(value + colours[k + 3] + HALF), 0), 255) if inside else 0


@cuda.jit(cache=True)
def collect(
    scores: Values,
    objects: Values,
    boxes: Values,
    points: Values,
    layout: Values,
    least: Any,
    found: Values,
    counts: Values,
) -> None:
    """Append one level's cells that score at least `least` to each picture's candidates, as boxes in pixels.

    `counts[0]` counts them, also those for which `found` has no room. Twins: `heads.yunet` and `heads.scrfd`.
    """
    is_yunet, stride, columns, anchors = layout
    cells = scores.shape[1]
    for item in range(cuda.grid(1), scores.shape[0] * cells, cuda.gridsize(1)):
        picture, cell = item // cells, item % cells
        score = scores[picture, cell, 0]
        if is_yunet:
            score = float32(math.sqrt(min(max(score * objects[picture, cell, 0], float32(0)), ONE)))
        if not score >= least:
            continue
        slot = cuda.atomic.add(counts, (0, picture), 1)
        if slot >= found.shape[1]:
            continue
        found[picture, slot, 0] = score
        for axis in range(2):
            origin = (cell // anchors) // columns if axis else (cell // anchors) % columns
            first, second = boxes[picture, cell, axis], boxes[picture, cell, 2 + axis]
            if is_yunet:
                low, high = first - math.exp(second) / 2, first + math.exp(second) / 2
            else:
                low, high = -first, second
            found[picture, slot, 1 + axis] = (origin + low) * stride
            found[picture, slot, 3 + axis] = (origin + high) * stride
            for point in range(axis, 10, 2):
                found[picture, slot, 5 + point] = (origin + points[picture, cell, point]) * stride


@register_jitable
def _overlap(found: Values, picture: int, i: int, j: int) -> Any:
    shared, first, second = ONE, ONE, ONE
    for axis in range(1, 3):
        low, high = found[picture, i, axis], found[picture, i, axis + 2]
        other_low, other_high = found[picture, j, axis], found[picture, j, axis + 2]
        shared *= max(min(high, other_high) - max(low, other_low), float32(0))
        first *= high - low
        second *= other_high - other_low
    return shared / max(first + second - shared, float32(1e-9))


@cuda.jit(cache=True)
def suppress(found: Values, counts: Values, max_overlap: Any, order: Values, kept: Values) -> None:
    """Greedy non-maximum suppression, one block to a picture. `counts[1]` says how many are `kept`.

    Twin: `detect.suppress`.
    """
    picture, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    count = min(counts[0, picture], found.shape[1])
    for i in range(thread, count, threads):
        rank, score = 0, found[picture, i, 0]
        for j in range(count):
            if found[picture, j, 0] > score or (found[picture, j, 0] == score and j < i):
                rank += 1
        order[picture, rank] = i
    cuda.syncthreads()
    total = 0
    for rank in range(count):
        i = order[picture, rank]
        if i < 0:  # the same for every thread: it was struck out before the last barrier
            continue
        for field in range(thread, FIELDS, threads):
            kept[picture, total, field] = found[picture, i, field]
        total += 1
        for later in range(rank + 1 + thread, count, threads):
            j = order[picture, later]
            if j >= 0 and _overlap(found, picture, i, j) > max_overlap:
                order[picture, later] = -1
        cuda.syncthreads()
    if thread == 0:
        counts[1, picture] = total
