"""Puts what was found in a file's pieces together again, in whatever order they finish."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from stillyou.gallery.calibration import Calibration
from stillyou.stream import gaps, passes
from stillyou.stream.messages import Message, Progress, Sighted, Source, Stopped


@dataclass
class _Piece:
    found: list[Sighted] = field(default_factory=list)
    given: int = 0  # of them, to the file
    echoes: list[Sighted] = field(default_factory=list)  # those that a new attempt will find again
    stopped: Stopped | None = None
    share: float = 0.0


class Collation:
    """Of one file. Messages go in with the index of their piece, and come out with the file's `number`."""

    def __init__(self, number: int, source: Source, pieces: int, calibration: Calibration) -> None:
        self._number, self._label, self._calibration = number, source.label, calibration
        self._pieces = [_Piece() for _ in range(pieces)]
        self._turn = 0  # the first piece that is not finished
        self._at_cut: list[Sighted] = []  # of the pieces before it; they may go on
        self._shares = self._time_s = 0.0

    def take(self, index: int, message: Message) -> list[Message]:
        piece, told = self._pieces[index], []
        match message:
            case Progress():
                return [self._progress(piece, message.share_read, message.time_s)]
            case Sighted():
                if echo := next((echo for echo in piece.echoes if _overlap(echo, message)), None):
                    piece.echoes.remove(echo)
                else:
                    piece.found.append(message)
            case Stopped():
                piece.stopped, told = message, [self._progress(piece, 1.0, message.reached_s)]
        return [*told, *self._advance()]

    def found_in(self, index: int) -> Sequence[Sighted]:
        return self._pieces[index].found

    def end_of(self, index: int) -> Stopped | None:
        return self._pieces[index].stopped

    def begin_again(self, index: int) -> None:
        self._pieces[index].echoes = list(self._pieces[index].found)

    def finish(self) -> list[Message]:
        """The search was stopped: all that is still held back."""
        told = [found for piece in self._pieces[self._turn :] for found in self._give(piece, last=False)]
        return [*told, *self._release()]

    def _advance(self) -> list[Message]:
        told: list[Message] = []
        while self._turn < len(self._pieces):
            piece, last = self._pieces[self._turn], self._turn == len(self._pieces) - 1
            told += self._give(piece, last)
            if not piece.stopped:
                break
            told += self._release(None if last else piece.stopped.reached_s)
            piece.found, self._turn = [], self._turn + 1
            told += [self._stopped()] * last
        return told

    def _give(self, piece: _Piece, last: bool) -> list[Sighted]:
        ready: list[Sighted] = []
        for found in piece.found[piece.given :]:
            if before := next((before for before in self._at_cut if self._goes_on(before, found)), None):
                self._at_cut.remove(before)
                found = passes.joined(before, found)
            (self._at_cut if found.cut_off and not last else ready).append(found)
        piece.given = len(piece.found)
        return [self._renumbered(found) for found in ready]

    def _release(self, reached_s: float | None = None) -> list[Sighted]:
        """Those that nobody can continue, now that the file is searched up to this time."""
        over = [p for p in self._at_cut if reached_s is None or reached_s - p.sighting.end_s > passes.GAP_S]
        self._at_cut = [p for p in self._at_cut if p not in over]
        return [self._renumbered(found) for found in over]

    def _goes_on(self, before: Sighted, found: Sighted) -> bool:
        soon = before.source != found.source and found.sighting.start_s - before.sighting.end_s <= passes.GAP_S
        return soon and passes.same_person(self._calibration, before, found)

    def _renumbered(self, found: Sighted) -> Sighted:
        return msgspec.structs.replace(found, source=self._number)

    def _progress(self, piece: _Piece, share: float, time_s: float) -> Progress:
        self._shares, piece.share, self._time_s = self._shares + share - piece.share, share, max(self._time_s, time_s)
        return Progress(self._number, self._time_s, min(self._shares / len(self._pieces), 1))

    def _stopped(self) -> Stopped:
        ends = [piece.stopped for piece in self._pieces if piece.stopped]
        errors = list(dict.fromkeys(end.error for end in ends if end.error))
        if unread := [gap for end in ends for gap in end.gaps]:
            errors.append(gaps.describe(self._label, unread))
        return Stopped(self._number, " ".join(errors) or None)


def _overlap(first: Sighted, second: Sighted) -> bool:
    a, b = first.sighting, second.sighting
    return a.case == b.case and a.start_s <= b.end_s and b.start_s <= a.end_s
