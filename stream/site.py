"""A site's TOML file: its cameras and settings."""

from pathlib import Path
from typing import Annotated

import msgspec

from stillyou.errors import UsageError
from stillyou.settings import read_settings
from stillyou.stream import urls
from stillyou.stream.messages import Source

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
MAX_FALSE_ALERT_RATE = 0.1
MIN_FACE_PX_RANGE = (16, 400)


class CameraConfig(msgspec.Struct):
    url: str
    name: str | None = None
    place: str | None = None
    ignore: list[tuple[Share, Share, Share, Share]] = []

    def source(self) -> Source:
        return Source(urls.public(self.url), "camera", self.name, self.place, tuple(self.ignore))


class Site(msgspec.Struct):
    camera: list[CameraConfig]
    false_alert_rate: Annotated[float, msgspec.Meta(gt=0, le=MAX_FALSE_ALERT_RATE)] | None = None
    min_face_px: Annotated[int, msgspec.Meta(ge=MIN_FACE_PX_RANGE[0], le=MIN_FACE_PX_RANGE[1])] | None = None


def read_site(path: Path) -> Site:
    try:
        site = read_settings(path, Site, "Each camera is a [[camera]] table with a url.")
    except UsageError as error:  # a URL may have been typed for the file's name, or for a key
        raise UsageError(urls.without_secrets(str(error))) from None
    names = [camera.name for camera in site.camera if camera.name]
    if len(set(names)) < len(names):
        raise UsageError(f'{path}: two cameras are named "{max(names, key=names.count)}". Rename one.')
    if any(x1 >= x2 or y1 >= y2 for camera in site.camera for x1, y1, x2, y2 in camera.ignore):
        raise UsageError(f"{path}: a zone to ignore is empty. Write [left, top, right, bottom], each from 0 to 1.")
    return site
