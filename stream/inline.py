"""The three stages in one thread, for a worker that has one core or one GPU to itself."""

from collections.abc import Iterator

from stillyou.engines.packs import open_pack
from stillyou.faces.models import load_models
from stillyou.faces.picture import FramePicture
from stillyou.stream.analyse import Analyser
from stillyou.stream.messages import Frame, Message, Packets, Settings, Source, Stopped, Watchlist
from stillyou.stream.parcels import file_parcels
from stillyou.stream.relay import Relay
from stillyou.stream.unpack import Unpacker, hardware_for


class Inline:
    def __init__(self, settings: Settings, watchlist: Watchlist) -> None:
        pack, self._settings, self._watchlist = open_pack(settings.pack), settings, watchlist
        self._sources: dict[int, Source] = {}
        self._relay = Relay(pack, watchlist, self._sources, settings)
        self.models = load_models(pack, settings.backend, (1, 1))
        self._analyser = Analyser(self.models, self._sources, settings.min_face_px, settings.every_frame)

    def search(self, number: int, source: Source, location: str, watchlist: Watchlist) -> Iterator[Message]:
        if watchlist is not self._watchlist:
            self._watchlist = watchlist
            yield from self._relay.notice(watchlist)
        self._sources[number] = source
        unpacker = Unpacker(source.label, hardware_for(self._settings), self._settings.every_frame)
        for parcel, picture in file_parcels(number, source, location, self._settings):
            if isinstance(parcel, Frame):
                assert picture
                yield from self._analysed([(parcel, picture)])
            else:
                yield from self._analysed(unpacker.feed(parcel) if isinstance(parcel, Packets) else unpacker.finish())
            if isinstance(parcel, Stopped):
                self._analyser.forget(number)
                yield from (*unpacker.notes, *self._relay.notice(parcel))
        del self._sources[number]

    def _analysed(self, frames: list[tuple[Frame, FramePicture]]) -> Iterator[Message]:
        for frame, picture in frames:
            (analysed,) = self._analyser.step([(frame, picture)])
            yield from self._relay.frame(analysed, picture.on_host().turned(frame.turns) if analysed.seen else None)
