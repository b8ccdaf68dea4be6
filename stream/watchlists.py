"""The gallery as the workers know it."""

import hashlib
import time

import numpy as np

from stillyou.engines.packs import Pack
from stillyou.errors import StillyouError
from stillyou.faces.groups import GROUPS
from stillyou.gallery import binding, matching
from stillyou.gallery.database import Gallery
from stillyou.gallery.lives import Life
from stillyou.gallery.matching import Entry
from stillyou.stream.messages import Watchlist

CHECK_EVERY_S = 0.1


class Follower:
    """Call it for the gallery's watchlist: the very same object, until the gallery changes."""

    def __init__(self, gallery: Gallery, pack: Pack) -> None:
        self._gallery, self.calibration = gallery, binding.calibration_of(gallery, pack)
        self._site = binding.site_calibration(gallery, pack)
        self._revision: object = None
        self._checked = -CHECK_EVERY_S

    def __call__(self) -> Watchlist:
        if time.monotonic() - self._checked >= CHECK_EVERY_S:
            if (revision := matching.revision(self._gallery)) != self._revision:
                self._revision, self._watchlist = revision, self._load()
            self._checked = time.monotonic()
        return self._watchlist

    def _load(self) -> Watchlist:
        gallery, calibration = self._gallery, self.calibration
        enrolled = matching.entries(gallery, calibration)
        if matching.stale(gallery, calibration.weights, calibration.ageing):  # or it would miss people unsaid
            raise StillyouError(f"{gallery.home}: its pack has changed meanwhile. Start this command again.")
        numbers = dict(gallery.execute("SELECT ref, id FROM cases"))
        photos, lives = [entry.photo for entry in enrolled], np.array([entry.life for entry in enrolled]).tobytes()
        aged = [None if entry.aged is None else entry.aged.tobytes() for entry in enrolled]
        ageing = calibration.ageing and calibration.ageing.key
        facts = repr((calibration.weights, ageing, photos, list(map(bool, aged)))).encode()
        return Watchlist(
            hashlib.sha256(facts + lives + (self._site or b"")).hexdigest(),
            calibration.weights,
            self._site,
            [numbers.get(entry.case, 0) for entry in enrolled],
            photos,
            [entry.embedding.tobytes() for entry in enrolled],
            aged,
            lives,
        )


def entries(watchlist: Watchlist) -> list[Entry]:
    lives = np.frombuffer(watchlist.lives).reshape(-1, 3).tolist()
    return [
        Entry(
            str(case),
            photo,
            np.frombuffer(embedding, "<f4"),
            np.frombuffer(aged, "<f4").reshape(len(GROUPS), -1) if aged else None,
            Life(*life),
        )
        for case, photo, embedding, aged, life in zip(
            watchlist.cases, watchlist.photos, watchlist.embeddings, watchlist.aged, lives, strict=True
        )
    ]


def case_of(gallery: Gallery, photo: int) -> str | None:
    """The reference that workers do not know. None if the photo has been erased."""
    return gallery.value("SELECT ref FROM photos JOIN cases ON cases.id = case_id WHERE photos.id = ?", photo)
