"""The end of the chain: takes its messages to the record stage, and gives those for the supervisor."""

from collections.abc import Mapping

from stillyou.engines.packs import Pack
from stillyou.errors import StillyouError
from stillyou.faces.picture import Picture
from stillyou.gallery import binding
from stillyou.stream import watchlists
from stillyou.stream.messages import Analysed, Message, Progress, Settings, Source, Stopped, Watchlist
from stillyou.stream.record import Recorder


class Relay:
    def __init__(self, pack: Pack, watchlist: Watchlist, sources: Mapping[int, Source], settings: Settings) -> None:
        calibration = binding.calibration_from(watchlist.calibration, pack)
        if calibration is None or calibration.weights != watchlist.weights:
            raise StillyouError(f"the pack {pack.location} has other weights than the gallery's templates.")
        self._recorder = Recorder(calibration, watchlists.entries(watchlist), sources, settings)
        self._fingerprint = watchlist.fingerprint
        self._reached_s: dict[int, float] = {}
        self._mixed: set[int] = set()  # sources during which the watchlist changed

    def frame(self, analysed: Analysed, picture: Picture | None) -> list[Message]:
        frame = analysed.frame
        self._reached_s[frame.source] = frame.time_s
        return [*self._recorder.step(analysed, picture), Progress(frame.source, frame.time_s, frame.share_read)]

    def notice(self, message: Message) -> list[Message]:
        if isinstance(message, Watchlist):
            self._fingerprint, self._mixed = message.fingerprint, set(self._reached_s)
            return self._recorder.follow(watchlists.entries(message))
        if isinstance(message, Stopped):
            message.reached_s = self._reached_s.pop(message.source, 0.0)
            message.fingerprint = None if message.source in self._mixed else self._fingerprint
            return [*self._recorder.stop(message.source), message]
        return [message]

    def finish(self) -> list[Message]:
        return self._recorder.finish()
