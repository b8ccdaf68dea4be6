"""A search of files: cuts them into pieces, has a crew search those, and stores what it finds."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from stillyou.engines.packs import open_pack
from stillyou.errors import StillyouError
from stillyou.gallery.database import BUSY_TIMEOUT_S, Gallery
from stillyou.stream import gaps, videos, watchlists
from stillyou.stream.bookmarks import Bookmarks
from stillyou.stream.collation import Collation
from stillyou.stream.ledger import Ledger
from stillyou.stream.messages import (
    Gap,
    Message,
    NearMiss,
    Note,
    Progress,
    Restarted,
    Settings,
    Sighted,
    Source,
    Stopped,
)
from stillyou.stream.near_misses import NearMisses
from stillyou.stream.supervisor import Crew, Work, supervise
from stillyou.text import counted

PIECE_S = 120.0


class Search:
    """The pieces are the same whichever crew searches them, and so is the result."""

    def __init__(
        self,
        gallery: Gallery,
        settings: Settings,
        files: Sequence[Source],
        locations: Sequence[str],
        crew: Crew = supervise,
        piece_s: float = PIECE_S,
    ) -> None:
        self._gallery, self._settings, self._crew, self._piece_s = gallery, settings, crew, piece_s
        self._files, self._locations = files, locations
        self._watchlist = watchlists.Follower(gallery, open_pack(settings.pack))
        self._ledger = Ledger(gallery, self._watchlist.calibration, files)
        self._bookmarks, self._near_misses = Bookmarks(gallery, settings), NearMisses(settings.top)
        self._pieces: list[tuple[Source, int, int]] = []  # each with its file, and its index in that
        self._collations: list[Collation] = []
        self.unfinished = set(range(len(files)))
        self.stopping = False

    def stop(self) -> None:
        """Complete the open sightings, and end. Safe in a signal handler, or from another thread."""
        self.stopping = True

    def events(self) -> Generator[Message, None, None]:
        """Their sources are the files. What was found before a failure is still stored and told."""
        settings, failure = self._settings, None
        self._gallery.audit(
            "search", files=len(self._files), false_alert_rate=settings.false_alert_rate, near_misses=settings.top
        )
        try:
            self._cut()
            todo = yield from self._resume()
            locations = {number: self._locations[self._pieces[number][1]] for number in todo}
            if todo and not self.stopping:
                work = Work(settings, todo, locations, self._watchlist, lambda: self.stopping)
                with closing(self._crew(work)) as messages:
                    for message in messages:
                        yield from self._take(message)
                        yield from self._ledger.flush(BUSY_TIMEOUT_S)
        except StillyouError as error:
            failure = error
        yield from self._store([found for collation in self._collations for found in collation.finish()])
        yield from self._ledger.finish()
        for miss in self._near_misses.results():
            if ref := watchlists.case_of(self._gallery, miss.sighting.photo):
                miss.sighting.case = ref
                yield miss
        if failure:
            raise failure
        if not self.unfinished:
            self._bookmarks.forget(piece for piece, _, _ in self._pieces)

    def left(self) -> dict[int, str]:
        """Of each unfinished file, the stretches that were not searched in full. Empty where that is all of it."""
        unsearched: dict[int, list[Gap]] = {file: [] for file in sorted(self.unfinished)}
        begun = set()
        for piece, file, index in self._pieces:
            if file not in unsearched:
                continue
            whole, end = Gap(piece.start_s, piece.end_s or math.inf), self._collations[file].end_of(index)
            if not end or end.error:
                unsearched[file].append(whole)
            else:
                unsearched[file] += [Gap(gap.from_s, whole.to_s) if gap.cause else gap for gap in end.gaps]
                begun.add(file)
        return {file: gaps.stretches(parts) if file in begun else "" for file, parts in unsearched.items()}

    def _cut(self) -> None:
        for number, (file, location) in enumerate(zip(self._files, self._locations, strict=True)):
            if self.stopping:
                return
            pieces = videos.cut(file, location, self._piece_s) if file.kind == "video" else [file]
            self._pieces += [(piece, number, index) for index, piece in enumerate(pieces)]
            self._collations.append(Collation(number, file, len(pieces), self._watchlist.calibration))

    def _resume(self) -> Generator[Message, None, dict[int, Source]]:
        """Gives the pieces that are left. Near misses are never stored, so to rank them every piece is needed."""
        todo = {number: piece for number, (piece, _, _) in enumerate(self._pieces)}
        if self._settings.top or not self._gallery.value("SELECT 1 FROM pieces"):
            return todo
        for number, (piece, file, index) in enumerate(self._pieces):
            for message in self._bookmarks.recall(number, piece, self._watchlist().fingerprint):
                todo.pop(number, None)
                yield from self._store(self._collations[file].take(index, message))
            yield from self._ledger.flush(BUSY_TIMEOUT_S)
        if done := len(self._pieces) - len(todo):
            yield Note(f"resuming: {done:,} of {counted(len(self._pieces), 'piece')} had been searched before.")
        return todo

    def _take(self, message: Message) -> Iterator[Message]:
        match message:
            case Progress() | Sighted() | Stopped():
                piece, file, index = self._pieces[message.source]
                if isinstance(message, Stopped) and len(self._pieces) > 1:
                    self._bookmarks.remember(piece, self._collations[file].found_in(index), message)
                yield from self._store(self._collations[file].take(index, message))
            case NearMiss():
                self._near_misses.add(message)
            case Restarted():
                for _, file, index in map(self._pieces.__getitem__, message.sources):
                    self._collations[file].begin_again(index)
                yield message
            case _:
                yield message

    def _store(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            if isinstance(message, Sighted):
                self._ledger.take(message)
                continue
            if isinstance(message, Stopped):
                self.unfinished.remove(message.source)
            yield message
