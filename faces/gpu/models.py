"""A pack's networks on a GPU. Of a frame, only boxes, chips and embeddings cross to the host."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import cv2
import numpy as np
from numba import cuda

from stillyou.arrays import Floats, Pixels, unit
from stillyou.engines.gpu import memory
from stillyou.engines.gpu.memory import DeviceArray
from stillyou.engines.heads import Candidates
from stillyou.engines.manifest import ModelSpec
from stillyou.engines.runner import Runner
from stillyou.faces.align import CHIP_PX, TEMPLATE, similarity
from stillyou.faces.detect import MAX_OVERLAP, Detector, Face, Window
from stillyou.faces.gpu import kernels
from stillyou.faces.gpu.picture import DevicePicture
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import Picture, YuvPicture

MAX_CANDIDATES = 2048  # of one window, before suppression


class GpuDetector(Detector):
    def __init__(self, runner: Runner[Any], spec: ModelSpec) -> None:
        super().__init__(runner, spec)
        self._is_yunet = spec.kind == "yunet"
        most = runner.max_batch
        self._found, self._kept = (cuda.device_array((most, MAX_CANDIDATES, kernels.FIELDS), np.float32) for _ in "ab")
        self._order = cuda.device_array((most, MAX_CANDIDATES), np.int32)
        self._counts, self._zeros = (cuda.to_device(np.zeros((2, most), np.int32), memory.compute()) for _ in "ab")

    def decode(self, outputs: Sequence[DeviceArray], width: int) -> list[Candidates]:
        """From the network's outputs on the device to each picture's faces on the host."""
        count, levels = outputs[0].shape[0], 3 if self._is_yunet else len(outputs) // 3
        self._counts.copy_to_device(self._zeros, stream=memory.compute())
        for level in range(levels):
            scores, *rest = outputs[level::levels]
            layout = int(self._is_yunet), 8 << level, width // (8 << level), 1 if self._is_yunet or levels == 5 else 2
            heads = (scores, *rest) if self._is_yunet else (scores, scores, *rest)
            targets = np.float32(self.faint), self._found, self._counts
            memory.launch(kernels.collect, count * scores.shape[1], *heads, layout, *targets)
        arguments = self._found, self._counts, np.float32(MAX_OVERLAP), self._order, self._kept
        kernels.suppress[count, memory.THREADS, memory.compute()](*arguments)

        faces = []
        for index, (found, kept) in enumerate(memory.download(self._counts).T[:count].tolist()):
            if found > MAX_CANDIDATES:  # a vast crowd: nobody is dropped for want of room
                faces.append(self._suppressed([memory.download(output[index]) for output in outputs], width))
            else:
                rows = memory.download(self._kept[index, :kept]) if kept else np.empty((0, kernels.FIELDS), np.float32)
                faces.append((rows[:, 0], rows[:, 1:5], rows[:, 5:].reshape(-1, 5, 2)))
        return faces

    def _batch_size(self, size: tuple[int, int]) -> int:
        return self.runner.max_batch

    def _candidates(self, windows: Sequence[Window]) -> list[Candidates]:
        pictures, (width, height) = [window.picture for window in windows], windows[0].size
        if _resident(pictures):
            batch = self.runner.buffer((len(windows), height, width, 3))
            for index, (picture, window) in enumerate(zip(pictures, windows, strict=True)):
                picture.letterbox(window.rect, batch, index)
        else:
            batch = self.runner.upload([window.picture.rgb(window.rect, window.size) for window in windows])
        return self.decode(self.runner.infer(batch), width)


class GpuModels(FaceModels):
    on_gpu = True
    _detector_type = GpuDetector

    def warm_up(self) -> None:
        luma, chroma = np.zeros((128, 128), np.uint8), np.zeros((64, 64), np.uint8)
        blank = DevicePicture.upload(YuvPicture(luma, chroma, chroma))
        face = blank, Face(np.array([20.0, 20, 100, 100]), TEMPLATE, 1.0)
        for power in range(self.recogniser.max_batch.bit_length()):
            self.recognise([face] * 2**power)
            self.examiner.warm_up(2**power)
        for power in range(self.detector.runner.max_batch.bit_length()):
            for large in (100.0, 180.0):
                self.detector.refine([(blank, replace(face[1], box=np.array([20, 20, large, large])))] * 2**power)

    def resident(self, picture: Picture) -> Picture:
        return DevicePicture.upload(picture) if isinstance(picture, YuvPicture) else picture

    def chips(self, faces: Sequence[tuple[Picture, Face]]) -> list[Pixels]:
        if not _resident([picture for picture, _ in faces]):
            return super().chips(faces)
        return [chip for batch in self._batches(faces) for chip in _on_host(self._aligned(batch))]

    def recognise(self, faces: Sequence[tuple[Picture, Face]]) -> tuple[list[Pixels], Floats]:
        if not _resident([picture for picture, _ in faces]):
            return super().recognise(faces)
        chips: list[Pixels] = []
        embeddings = []
        for batch in map(self._aligned, self._batches(faces)):
            embeddings.append(memory.download(self.recogniser.infer(batch)[0]).reshape(batch.shape[0], -1))
            chips += _on_host(batch)
        return chips, unit(np.concatenate(embeddings))

    def _batches(self, faces: Sequence[tuple[Picture, Face]]) -> list[Sequence[tuple[Picture, Face]]]:
        most = self.recogniser.max_batch
        return [faces[start : start + most] for start in range(0, len(faces), most)]

    def _aligned(self, faces: Sequence[tuple[Picture, Face]]) -> DeviceArray:
        """The chips, in the recogniser's input and at its size."""
        height, width = self.pack.recogniser.spec.size or (CHIP_PX, CHIP_PX)
        batch = self.recogniser.buffer((len(faces), height, width, 3))
        for index, (picture, face) in enumerate(faces):
            assert isinstance(picture, DevicePicture)
            forward = similarity(face.landmarks) * [[width / CHIP_PX], [height / CHIP_PX]]
            picture.warp(np.asarray(cv2.invertAffineTransform(forward), np.float32), batch, index)
        return batch


def _on_host(chips: DeviceArray) -> list[Pixels]:
    return [cv2.resize(chip, (CHIP_PX, CHIP_PX)) for chip in memory.download(chips)]


def _resident(pictures: list[Picture]) -> TypeGuard[list[DevicePicture]]:
    return all(isinstance(picture, DevicePicture) for picture in pictures)
