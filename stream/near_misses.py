"""Each case's strongest passers-by below the threshold, for `search --top`."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from stillyou.arrays import Floats
from stillyou.gallery.matching import Matcher
from stillyou.gallery.sightings import Evidence
from stillyou.stream.messages import NearMiss


class NearMisses:
    def __init__(self, top: int) -> None:
        self._top = top
        self._best: dict[str, list[tuple[float, int, NearMiss]]] = defaultdict(list)  # min-heaps
        self._order = itertools.count()

    def offer(self, matcher: Matcher, passers: Sequence[tuple[Floats, NearMiss]], found: set[str]) -> None:
        """The people of one track. Each case gets the likest of them, unless the track was `found` to be that case."""
        if not passers or not matcher.cases:
            return
        strengths = np.array([matcher.strengths(embedding) for embedding, _ in passers])  # (passers, templates)
        offered = set(found)
        for template in np.argsort(-strengths.max(0)).tolist():
            case, passer = matcher.cases[template], int(strengths[:, template].argmax())
            heap, strength = self._best[case], float(strengths[passer, template])
            if case not in offered and (len(heap) < self._top or strength > heap[0][0]):
                embedding, blank = passers[passer]
                match = matcher.match(embedding, template, strength)
                sighting = msgspec.structs.replace(
                    blank.sighting, case=case, photo=match.photo, score=match.score, chance=match.chance
                )
                push = heapq.heappush if len(heap) < self._top else heapq.heapreplace
                push(heap, (strength, next(self._order), NearMiss(sighting, Evidence(blank.evidence.faces))))
            offered.add(case)

    def results(self) -> list[NearMiss]:
        return [miss for _, heap in sorted(self._best.items()) for _, _, miss in sorted(heap, reverse=True)]
