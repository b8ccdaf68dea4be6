"""A crew of many machines: shares out pieces or cameras, and gives those of a lost node to the others."""

import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator

import ray

from stillyou.errors import StillyouError
from stillyou.stream.cluster.agent import Prepare, is_there
from stillyou.stream.cluster.posts import Lost, Place, Post, places
from stillyou.stream.messages import Done, Failed, Message, Note, Restarted, Stopped, Tick
from stillyou.stream.supervisor import TICK_S, Work
from stillyou.text import clock_time, counted

NODES_EVERY_S = 2.0
MUSTER_S = 30.0  # cameras wait this long for every node to answer, so that the first does not get them all
PARTING_S = 8.0
MAX_LOSSES = 4  # of one place, without a finished piece between them
MAX_ATTEMPTS = 3  # at one piece; fewer, so that a piece alone never costs a place
STEADY_S = 60.0


def crew(prepare: Prepare, work: Work) -> Generator[Message, None, None]:
    dispatch = _Dispatch(work, prepare)
    try:
        yield from dispatch.run()
    finally:
        for post in dispatch.posts.values():
            post.close()


class _Dispatch:
    def __init__(self, work: Work, prepare: Prepare) -> None:
        self._work, self._prepare, self._live = work, prepare, work.live
        self.posts: dict[Place, Post] = {}
        self._waiting = deque(work.sources)
        self._losses, self._attempts = Counter[Place](), Counter[int]()
        self._began, self._looked, self._last_loss = time.monotonic(), -NODES_EVERY_S, 0.0
        self._patient = self._began + MUSTER_S
        self._cause = "it has no node with a core or a GPU"

    def run(self) -> Iterator[Message]:
        while self._waiting or any(post.sources for post in self.posts.values()):
            if self._work.stopping():
                break
            self._look_for_nodes()
            yield from self._place_cameras() if self._live else self._place_pieces()
            yield from self._exchange()
            if time.monotonic() > self._patient and not any(post.answered for post in self.posts.values()):
                self._patient = math.inf
                yield Note("no node has begun: other jobs hold the cluster's cores or GPUs. Waiting for them.")
        parting = time.monotonic() + PARTING_S
        while self._live and any(post.sources for post in self.posts.values()) and time.monotonic() < parting:
            yield from self._exchange()

    def _look_for_nodes(self) -> None:
        if time.monotonic() < self._looked + NODES_EVERY_S:
            return
        self._looked = time.monotonic()
        if self._live and self._looked > self._last_loss + STEADY_S:
            self._losses.clear()
        for place in places(self._live):
            if place not in self.posts and self._losses[place] < MAX_LOSSES:
                self.posts[place] = Post.open(place, self._work, self._prepare)
        if not self.posts:
            raise StillyouError(f"the cluster cannot go on: {self._cause}.")

    def _place_pieces(self) -> Iterator[Message]:
        for post in self.posts.values():
            while post.answered and not post.sources and self._waiting:
                number = self._waiting.popleft()
                label = self._work.sources[number].label
                if self._attempts[number] >= MAX_ATTEMPTS:
                    yield Stopped(
                        number, f"{label}: {self._span(number)} was not searched: it ended every worker that tried."
                    )
                elif not is_there(self._work.sources[number], self._work.locations[number]):
                    yield Stopped(number, f"{label}: it was removed or shortened during the search.")
                else:
                    post.give(number)

    def _place_cameras(self) -> Iterator[Message]:
        ready = [post for post in self.posts.values() if post.answered]
        mustering = len(ready) < len(self.posts) and time.monotonic() < self._began + MUSTER_S and not self._last_loss
        if not self._waiting or not ready or mustering:
            return
        while self._waiting:
            min(ready, key=lambda post: (len(post.sources) + 1) / post.place.weight).give(self._waiting.popleft())
        for post in (post for post in ready if post.new):
            yield Note(f"the node {post.place.name} watches {counted(len(post.sources), 'camera')}.")

    def _exchange(self) -> Iterator[Message]:
        for post in self.posts.values():
            if post.call is None:
                post.ask(self._work)
        if calls := [post.call for post in self.posts.values()]:
            ray.wait(calls, timeout=TICK_S)
        else:
            time.sleep(TICK_S)
        for post in list(self.posts.values()):
            try:
                for message in post.reports():
                    yield from self._take(post, message)
            except Lost as fate:
                yield from self._lose(post, str(fate))
        yield Tick()

    def _take(self, post: Post, message: Message) -> Iterator[Message]:
        if isinstance(message, Failed):
            if message.lasting:  # the node is at fault, not the piece
                self._losses[post.place] = MAX_LOSSES
                self._attempts.subtract(post.sources)
            raise Lost(f"cannot work: {message.error.removesuffix('.')}")
        if isinstance(message, Done):
            post.sources.clear()
            return
        if isinstance(message, Stopped) and not self._live:
            post.sources.remove(message.source)
            del self._losses[post.place]
        yield message

    def _lose(self, post: Post, fate: str) -> Iterator[Message]:
        post.close()
        del self.posts[post.place]
        self._losses[post.place] += 1
        self._attempts.update(post.sources)
        self._waiting.extendleft(sorted(post.sources, reverse=True))
        self._cause, self._last_loss = f"a worker on the node {post.place.name} {fate}", time.monotonic()
        if post.sources:
            yield Restarted(self._cause, sorted(post.sources))
        elif self._losses[post.place] >= MAX_LOSSES:
            yield Note(f"{self._cause}. It is left out.")

    def _span(self, number: int) -> str:
        piece = self._work.sources[number]
        return (
            f"from {clock_time(piece.start_s)} to {'its end' if piece.end_s is None else clock_time(piece.end_s)}, it"
        )
