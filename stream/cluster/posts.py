"""The head's end of an agent, and the places in a cluster that can have one."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from stillyou.stream.cluster.agent import Agent, Orders, Prepare, Reports
from stillyou.stream.messages import Message, Watchlist
from stillyou.stream.supervisor import Work
from stillyou.stream.watchdog import BUSY_S

SILENT_S = 30.0


class Place(NamedTuple):
    node: str
    name: str
    number: int  # on its node
    gpu: bool
    weight: float  # its share of the cameras


def places(live: bool) -> Iterator[Place]:
    """One for each GPU. A node that has none searches a piece on each core, or watches with all of them together."""
    for node in ray.nodes():
        gpus, cpus = (int(node["Resources"].get(kind, 0)) * node["Alive"] for kind in ("GPU", "CPU"))
        name = f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})"
        for number in range(gpus or (min(cpus, 1) if live else cpus)):
            yield Place(node["NodeID"], name, number, bool(gpus), max(cpus / gpus, 1) if gpus else cpus)


class Lost(Exception):
    pass


@dataclass(eq=False)
class Post:
    place: Place
    actor: Any
    live: bool
    sources: set[int] = field(default_factory=set)  # that it has been given, and not finished
    new: list[int] = field(default_factory=list)  # of them, not yet sent
    answered: bool = False  # until then it may be waiting for a core that another job holds
    call: Any = None
    _called: float = 0.0
    _heard: float = 0.0
    _watchlist: Watchlist | None = None

    @classmethod
    def open(cls, place: Place, work: Work, prepare: Prepare) -> "Post":
        actor = ray.remote(Agent).options(
            num_cpus=int(not place.gpu and not work.live),
            num_gpus=int(place.gpu),
            scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
        )
        return cls(place, actor.remote(work.settings, prepare), work.live)

    def give(self, number: int) -> None:
        self.sources.add(number)
        self.new.append(number)

    def ask(self, work: Work) -> None:
        orders = Orders(stop=work.stopping())
        orders.sources = {number: work.sources[number] for number in self.new}
        orders.locations = {number: os.fsencode(work.locations[number]) for number in self.new}
        if self.sources and (watchlist := work.watchlist()) is not self._watchlist:
            orders.watchlist = self._watchlist = watchlist
        self.call, self._called, self.new = (
            self.actor.exchange.remote(msgspec.msgpack.encode(orders)),
            time.monotonic(),
            [],
        )

    def reports(self) -> list[Message]:
        """Those that have come."""
        if not ray.wait([self.call], timeout=0)[0]:
            if self.answered and time.monotonic() > self._called + SILENT_S:
                raise Lost(f"was silent for {SILENT_S:.0f} s")
            return []
        try:
            packed = ray.get(self.call)
        except ray.exceptions.RayError as error:
            lines = [line for line in str(error).strip().splitlines() if "Error" in line]
            raise Lost(
                "was lost" if self.answered or not lines else f"did not start ({lines[-1].strip()[:200]})"
            ) from None
        self.answered, self.call = True, None
        reports = msgspec.msgpack.decode(packed, type=Reports)
        if reports or not self.sources or self.live:  # for cameras, the node's own supervisor looks out
            self._heard = time.monotonic()
        elif time.monotonic() > self._heard + BUSY_S[False]:
            raise Lost("hung")
        return list(reports)

    def close(self) -> None:
        ray.kill(self.actor)
