"""What the desk's requests share."""

import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

from stillyou.gallery.database import Gallery
from stillyou.review.studio import Studio
from stillyou.review.throttle import Throttle
from stillyou.review.uploads import Uploads

VIEW_LASTS_S = 600


@dataclass
class Desk:
    home: Path
    studio: Studio
    uploads: Uploads
    confirmations: int
    max_upload_bytes: int
    receivers: list[str]  # of events
    throttle: Throttle = field(default_factory=Throttle)
    setup_key: str = field(default_factory=secrets.token_urlsafe)  # makes the first account, while there is none
    _viewed: dict[object, float] = field(default_factory=dict)

    def note_view(self, gallery: Gallery, case: str | None, action: str = "view", **what: object) -> None:
        """A page, its pictures and its refreshing are one row in the audit log."""
        key, now = (gallery.actor, case, action, *what.items()), time.monotonic()
        if self._viewed.get(key, 0) < now:
            gallery.audit(action, case, **what)
            self._viewed = {key: until for key, until in self._viewed.copy().items() if until > now}
            self._viewed[key] = now + VIEW_LASTS_S
