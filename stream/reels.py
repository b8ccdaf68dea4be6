"""Films a pass from the frames that were analysed, in which every face's place is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from stillyou.faces import boxes, photos, redact
from stillyou.faces.picture import Picture
from stillyou.gallery.clips import Moment
from stillyou.stream.messages import Analysed

MAX_MOMENTS = 40  # five seconds of someone who moves
HEAD_PX = 128


@dataclass
class Reel:
    moments: list[Moment] = field(default_factory=list)
    vouched: int = 0  # so many lie before a view that showed the person

    def cut_back(self) -> None:
        """A view shows someone else, and the track may have slid to them at any time since the one before."""
        del self.moments[self.vouched :]

    def clip(self, over: bool) -> list[Moment]:
        moments = self.moments[: None if over else self.vouched]
        return moments if len(moments) > 1 else []


def film(reels: Mapping[int, Reel], analysed: Analysed, picture: Picture) -> None:
    """`reels` are by track, for those whose last view showed their pass's person."""
    viewed, places = {view.track for view in analysed.views}, dict(analysed.faces)
    wanting = {track: reel for track, reel in reels.items() if len(reel.moments) < MAX_MOMENTS}
    if wanting:
        everyone = np.array([box for _, box in analysed.faces])
        cells = min(redact.background_cells(picture, places[track]) for track in wanting)
        background = photos.encode(redact.nobody(picture, cells, list(everyone)))
    for track, reel in wanting.items():
        rect, head = redact.head_of(picture, places[track]), None
        if (track in viewed or track in analysed.steady) and boxes.areas(rect)[0] > 0:
            near = boxes.intersections(boxes.grown(rect, 1.0), everyone)[0] > 0
            others = [box for (other, box), close in zip(analysed.faces, near, strict=True) if close and other != track]
            head = photos.encode(redact.cut_out(picture, rect, HEAD_PX, places[track], others))
        width, height = picture.size
        place = rect[0] / width, rect[1] / height, rect[2] / width, rect[3] / height
        reel.moments.append(Moment(analysed.frame.time_s, width / height, background, place, head))
    for track in viewed & reels.keys():
        reels[track].vouched = len(reels[track].moments)
