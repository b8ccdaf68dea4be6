"""A site's TOML file: its cameras and settings."""

import hashlib
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from stillyou.errors import UsageError
from stillyou.gallery.decisions import CONFIRMATIONS
from stillyou.gallery.housekeeping import Retention
from stillyou.settings import read_settings
from stillyou.stream import urls
from stillyou.stream.messages import Source

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
MAX_FALSE_ALERT_RATE = 0.1
MIN_FACE_PX_RANGE = (16, 400)
MIN_SECRET = 16


class CameraConfig(msgspec.Struct):
    url: str
    name: str | None = None
    place: str | None = None
    ignore: list[tuple[Share, Share, Share, Share]] = []

    def source(self) -> Source:
        return Source(urls.public(self.url), "camera", self.name, self.place, tuple(self.ignore))


class WebhookConfig(msgspec.Struct):
    url: str
    secret: Annotated[str, msgspec.Meta(min_length=MIN_SECRET)]
    name: str | None = None
    ca_file: str | None = None

    def __post_init__(self) -> None:
        _check_url(self.url, "http", "https")

    @property
    def identity(self) -> str:
        """Under which its place in the outbox is kept. The URL's path may be a secret."""
        digest = hashlib.sha256(self.url.encode()).hexdigest()[:6]
        return f"webhook {self.name or f'{urlsplit(self.url).hostname} {digest}'}"


class MqttConfig(msgspec.Struct):
    url: str
    name: str | None = None
    user: str | None = None
    password: str | None = None
    topic: Annotated[str, msgspec.Meta(pattern="^[^#+\0]+$")] = "stillyou"
    ca_file: str | None = None

    def __post_init__(self) -> None:
        _check_url(self.url, "mqtt", "mqtts")
        if "@" in self.url:
            raise ValueError('give the login as "user" and "password", not in the URL')

    @property
    def identity(self) -> str:
        return f"mqtt {self.name or f'{urlsplit(self.url).netloc} {self.topic}'}"


class ZeromqConfig(msgspec.Struct):
    bind: str


class DeskConfig(msgspec.Struct):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8470
    certificate: str | None = None
    key: str | None = None
    proxy: str | None = None  # the address of a reverse proxy, whose X-Forwarded headers are believed
    confirmations: Annotated[int, msgspec.Meta(ge=1, le=5)] = CONFIRMATIONS
    max_upload_gb: Annotated[float, msgspec.Meta(gt=0, le=10_000)] = 20


class Site(msgspec.Struct):
    camera: list[CameraConfig] = []
    desk: DeskConfig = msgspec.field(default_factory=DeskConfig)
    retention: Retention | None = None
    webhook: list[WebhookConfig] = []
    mqtt: MqttConfig | None = None
    zeromq: ZeromqConfig | None = None
    false_alert_rate: Annotated[float, msgspec.Meta(gt=0, le=MAX_FALSE_ALERT_RATE)] | None = None
    min_face_px: Annotated[int, msgspec.Meta(ge=MIN_FACE_PX_RANGE[0], le=MIN_FACE_PX_RANGE[1])] | None = None

    @property
    def receivers(self) -> list[str]:
        return [each.identity for each in (*self.webhook, self.mqtt) if each]


def read_site(path: Path) -> Site:
    try:
        site = read_settings(
            path, Site, "Each camera is a [[camera]] table with a url; configs/site.toml shows every key."
        )
    except UsageError as error:  # a URL may have been typed for the file's name, or for a key
        raise UsageError(urls.without_secrets(str(error))) from None
    names = [camera.name for camera in site.camera if camera.name]
    if len(set(names)) < len(names):
        raise UsageError(f'{path}: two cameras are named "{max(names, key=names.count)}". Rename one.')
    if any(x1 >= x2 or y1 >= y2 for camera in site.camera for x1, y1, x2, y2 in camera.ignore):
        raise UsageError(f"{path}: a zone to ignore is empty. Write [left, top, right, bottom], each from 0 to 1.")
    if len({hook.identity for hook in site.webhook}) < len(site.webhook):
        raise UsageError(f"{path}: two webhooks have the same name or URL. Give each its own name.")
    for table in (site.desk, site.mqtt, *site.webhook):
        for key in ("certificate", "key", "ca_file"):
            if table and (file := getattr(table, key, None)):
                setattr(table, key, str(path.parent / file))
    return site


def _check_url(url: str, *schemes: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return
    except ValueError:
        pass
    raise ValueError(f"the URL must be like {schemes[0]}://host:port, or {schemes[1]}://host:port")
