"""A watch of cameras: has a crew analyse them, and stores their sightings and their state."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing

import msgspec

from stillyou.engines.packs import open_pack
from stillyou.errors import StillyouError
from stillyou.gallery.database import Gallery
from stillyou.stream import watchlists
from stillyou.stream.board import Board
from stillyou.stream.ledger import Ledger
from stillyou.stream.messages import Message, Progress, Restarted, Settings, Sighted, Source, Stopped
from stillyou.stream.supervisor import Crew, Work, supervise


class Watch:
    def __init__(
        self,
        gallery: Gallery,
        settings: Settings,
        cameras: Sequence[Source],
        urls: Sequence[str],
        crew: Crew = supervise,
    ) -> None:
        watchlist = watchlists.Follower(gallery, open_pack(settings.pack))
        settings = msgspec.structs.replace(settings, began=time.time())
        self._gallery, self._crew = gallery, crew
        self._work = Work(settings, dict(enumerate(cameras)), dict(enumerate(urls)), watchlist, lambda: self.stopping)
        self._ledger = Ledger(gallery, watchlist.calibration, cameras)
        self.board = Board(gallery, cameras, settings.min_face_px)
        self.stopping = False

    def stop(self) -> None:
        """Complete the open sightings, and end. Safe in a signal handler, or from another thread."""
        self.stopping = True

    def events(self) -> Generator[Message, None, None]:
        work, failure = self._work, None
        self._gallery.audit("watch", cameras=len(work.sources), false_alert_rate=work.settings.false_alert_rate)
        try:
            with closing(self._crew(work)) as messages:
                for message in messages:
                    match message:
                        case Sighted():
                            self._ledger.take(message)
                        case Progress():
                            self._ledger.reach(message.source, message.time_s)
                        case Stopped():
                            self._ledger.reach(message.source, None)
                        case Restarted():
                            self._ledger.interrupt(message.sources)
                    self.board.take(message)
                    yield from (*self._ledger.flush(), message, *self.board.flush())
        except StillyouError as error:
            failure = error
        self.board.finish()
        yield from self._ledger.finish()
        if failure:
            raise failure
