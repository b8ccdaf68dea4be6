"""Each case's strongest passers-by below the threshold, for `search --top`."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from stillyou.gallery.matching import Matcher, Probe
from stillyou.gallery.sightings import Evidence
from stillyou.stream.messages import NearMiss


class NearMisses:
    def __init__(self, top: int) -> None:
        self._top = top
        self._best: dict[str, list[tuple[float, int, NearMiss]]] = defaultdict(list)  # min-heaps
        self._order = itertools.count()

    def offer(self, matcher: Matcher, passers: Sequence[tuple[Probe, NearMiss]], found: set[str]) -> None:
        """The people of one track. Each case gets the likest of them, unless the track was `found` to be that case."""
        if not passers or not matcher.entries:
            return
        compared = [matcher.compare(probe) for probe, _ in passers]
        strengths = np.array([each.strengths for each in compared])  # (passers, photos)
        offered = set(found)
        for number in np.argsort(-strengths.max(0)).tolist():
            case, passer = matcher.entries[number].case, int(strengths[:, number].argmax())
            heap, strength = self._best[case], float(strengths[passer, number])
            if case not in offered and (len(heap) < self._top or strength > heap[0][0]):
                match, blank = compared[passer].match(number), passers[passer][1]
                sighting = msgspec.structs.replace(
                    blank.sighting, case=case, photo=match.photo, score=match.score, chance=match.chance
                )
                push = heapq.heappush if len(heap) < self._top else heapq.heapreplace
                push(heap, (strength, next(self._order), NearMiss(sighting, Evidence(blank.evidence.faces))))
            offered.add(case)

    def results(self) -> list[NearMiss]:
        return [miss for _, heap in sorted(self._best.items()) for _, _, miss in sorted(heap, reverse=True)]
