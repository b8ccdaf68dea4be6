"""Searches a large gallery on a GPU."""

from typing import Any

import numpy as np
from numba import cuda

from stillyou.arrays import Floats
from stillyou.engines.gpu import memory
from stillyou.engines.gpu.memory import DeviceArray
from stillyou.gallery.calibration import Templates


@cuda.jit(cache=True)
def search(templates: Any, cohorts: Any, against: Any, face: Any, overall: Any, strengths: Any) -> None:
    """`templates` is (dimensions, templates), so that neighbouring threads read neighbouring memory.

    `face` is the embedding, then its mean and spread against each cohort. Twin: `Templates.strengths`.
    """
    dimensions = templates.shape[0]
    for template in range(cuda.grid(1), templates.shape[1], cuda.gridsize(1)):
        cosine = np.float32(0)
        for dimension in range(dimensions):
            cosine += templates[dimension, template] * face[dimension]
        own = dimensions + 2 * cohorts[template]
        forth, back = (cosine - against[0, template]) / against[1, template], (cosine - face[own]) / face[own + 1]
        strengths[template] = min((forth + back) / 2, (cosine - overall[0]) / overall[1])


class GpuTemplates(Templates):
    def add(self, embeddings: Floats) -> None:
        super().add(embeddings)
        memory.compute().synchronize()
        self._resident = [_upload(self.embeddings.T), _upload(self._cohorts, np.int32)]
        self._resident_against: dict[int, DeviceArray] = {}
        self._face = _upload(np.zeros(self.embeddings.shape[1] + 2 * len(self._calibration.means)))
        self._strengths = cuda.device_array(len(self.embeddings), np.float32)

    def strengths(self, embedding: Floats) -> Floats:
        if not len(self.embeddings):
            return super().strengths(embedding)
        cohort = int(self._calibration.cohorts(embedding))
        if cohort not in self._resident_against:
            self._resident_against[cohort] = _upload(self._calibration.against(cohort, self.embeddings))
        face = np.r_[embedding, self._calibration.against_all(embedding).T.ravel()].astype(np.float32)
        self._face.copy_to_device(face, stream=memory.compute())
        overall = tuple(np.array(self._calibration.overall, np.float32))
        arguments = *self._resident, self._resident_against[cohort], self._face, overall, self._strengths
        memory.launch(search, len(self.embeddings), *arguments)
        return memory.download(self._strengths)


def _upload(values: Any, dtype: type = np.float32) -> DeviceArray:
    return cuda.to_device(np.ascontiguousarray(values, dtype), memory.compute())
