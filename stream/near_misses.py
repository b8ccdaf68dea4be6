"""Each case's strongest passers-by below the threshold, for `search --top`."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from stillyou.gallery.matching import Matcher, Probe
from stillyou.stream.messages import NearMiss


class NearMisses:
    def __init__(self, top: int) -> None:
        self._top = top
        self._best: dict[str, list[tuple[float, int, NearMiss]]] = defaultdict(list)  # min-heaps
        self._order = itertools.count()
        self._new: dict[int, set[str]] = defaultdict(set)  # the cases that a source has added to

    def offer(self, matcher: Matcher, passers: Sequence[tuple[Probe, NearMiss]], found: set[str]) -> None:
        """The people of one track. Each case gets the likest of them, unless the track was `found` to be that case."""
        if not passers or not matcher.entries:
            return
        compared = [matcher.compare(probe) for probe, _ in passers]
        strengths = np.array([each.strengths for each in compared])  # (passers, photos)
        offered = set(found)
        for number in np.argsort(-strengths.max(0)).tolist():
            case, passer = matcher.entries[number].case, int(strengths[:, number].argmax())
            strength = float(strengths[passer, number])
            if case not in offered and self._has_room(case, strength):
                match, blank = compared[passer].match(number), passers[passer][1]
                sighting = msgspec.structs.replace(
                    blank.sighting, case=case, photo=match.photo, score=match.score, chance=match.chance
                )
                self.add(NearMiss(blank.source, strength, sighting, blank.evidence))
            offered.add(case)

    def add(self, miss: NearMiss) -> None:
        if self._has_room(case := miss.sighting.case, miss.strength):
            push = heapq.heappush if len(self._best[case]) < self._top else heapq.heapreplace
            push(self._best[case], (miss.strength, next(self._order), miss))
            self._new[miss.source].add(case)

    def take(self, source: int) -> list[NearMiss]:
        """Those of a source that has ended, as far as they are still among the best."""
        return [miss for case in self._new.pop(source, ()) for _, _, miss in self._best[case] if miss.source == source]

    def results(self) -> list[NearMiss]:
        return [miss for _, heap in sorted(self._best.items()) for _, _, miss in sorted(heap, reverse=True)]

    def _has_room(self, case: str, strength: float) -> bool:
        return len(self._best[case]) < self._top or strength > self._best[case][0][0]
