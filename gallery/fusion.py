"""Fuses the views of one passer-by into the one embedding that is matched."""

import numpy as np

from stillyou.arrays import Floats, unit

BEST_VIEWS = 6
# Each change of the fused embedding is another chance for a stranger to match. Once the best views are in, only a
# clearly better one changes it, so standing in view for an hour gives no more chances than walking past.
CLEARLY_BETTER = 1.2


class Fusion:
    def __init__(self, embedding: Floats, quality: float) -> None:
        self._views = [(quality, embedding)]
        self.embedding = embedding

    def add(self, embedding: Floats, quality: float) -> None:
        if len(self._views) == BEST_VIEWS:
            if quality < self._views[-1][0] * CLEARLY_BETTER:
                return
            self._views.pop()
        self._views = sorted([*self._views, (quality, embedding)], key=lambda view: -view[0])
        self.embedding = unit(np.sum([weight**2 * vector for weight, vector in self._views], axis=0))
