"""`stillyou serve`."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from stillyou.engines.backends import Backend
from stillyou.engines.packs import open_pack
from stillyou.errors import UsageError
from stillyou.faces.models import load_models
from stillyou.gallery.database import Gallery
from stillyou.gallery.housekeeping import Retention
from stillyou.stream import recordings
from stillyou.stream.messages import Completed, Progress, Settings, Stopped
from stillyou.stream.search import Search
from stillyou.stream.site import DeskConfig, Site, read_site
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Host, PackName, Port
from stillyou.tools.startup import search_settings, stopped_by_signals

if TYPE_CHECKING:
    from stillyou.review.uploads import Upload

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(
    config: Annotated[Path | None, typer.Option(metavar="site.toml", help="The site's settings.")] = None,
    port: Port = None,
    host: Host = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
) -> None:
    """Run the review desk until Ctrl-C. For cameras too, use `watch --serve`."""
    site, stop = read_site(config) if config else Site(), threading.Event()
    with Gallery(home) as gallery:
        if not config:
            recall_policy(gallery, site)
        chosen = {"false_alert_rate": site.false_alert_rate, "min_face_px": site.min_face_px}
        settings = search_settings(gallery, pack, backend, **chosen)
        with stopped_by_signals(stop.set), running_site(gallery, settings, site, desk_of(site, host, port)):
            stop.wait()


def recall_policy(gallery: Gallery, site: Site) -> None:
    """A desk that is started without its config must not erase sooner, or let fewer people confirm."""
    site.retention = msgspec.json.decode(gallery.setting("retention") or "null", type=Retention | None)
    site.desk.confirmations = int(gallery.setting("confirmations") or site.desk.confirmations)


def desk_of(site: Site, host: str | None, port: int | None) -> DeskConfig:
    if site.desk.key and not site.desk.certificate:
        raise UsageError('[desk] has a "key" and no "certificate". Give both.')
    return msgspec.structs.replace(
        site.desk, host=host or site.desk.host, port=site.desk.port if port is None else port
    )


@contextmanager
def running_site(gallery: Gallery, settings: Settings, site: Site, desk: DeskConfig | None) -> Iterator[None]:
    """What runs beside the cameras. A bare `watch` erases nothing: the desk's config may keep things longer."""
    from stillyou.stream.chores import chores

    with ExitStack() as stack:
        retention = site.retention or (Retention() if desk else None)
        stack.enter_context(chores(gallery.home, site, retention, output.notice))
        if desk:
            stack.enter_context(_desk(gallery, settings, desk, site.receivers))
            gallery.set("confirmations", str(desk.confirmations))
        if retention:
            gallery.set("retention", msgspec.json.encode(retention).decode())
        yield


@contextmanager
def _desk(gallery: Gallery, settings: Settings, config: DeskConfig, receivers: list[str]) -> Iterator[None]:
    from stillyou.review import accounts, server
    from stillyou.review.desk import Desk
    from stillyou.review.studio import Studio
    from stillyou.review.uploads import Uploads

    # One photo at a time is not worth a GPU context, which would also be tied to one thread.
    backend = Backend.OPENVINO if settings.backend == Backend.TENSORRT else settings.backend
    with (
        load_models(open_pack(settings.pack), backend) as models,
        closing(Uploads(gallery.home, partial(_search_upload, settings))) as uploads,
    ):
        desk = Desk(
            gallery.home,
            Studio(models),
            uploads,
            config.confirmations,
            max(round(config.max_upload_gb * 1e9), 1),
            receivers,
        )
        with server.serving(desk, config.host, config.port, config.certificate, config.key, config.proxy) as url:
            if config.host not in LOOPBACK and not (config.certificate or config.proxy):
                output.notice('passwords and faces cross the network unencrypted. Give [desk] a "certificate".')
            gallery.audit("serve", confirmations=config.confirmations)
            output.say(f"The desk is at {url}", "bold")
            if not accounts.everyone(gallery):
                output.say(f"It has no account yet. Make the first at {url}/login#{desk.setup_key}")
            yield


def _search_upload(settings: Settings, gallery: Gallery, upload: "Upload") -> None:
    state, media = upload.search, recordings.collect([upload.file.name])
    files = [msgspec.structs.replace(file, label=state.name, footage=upload.sha256[:24]) for file in media.sources]
    settings = msgspec.structs.replace(settings, recorded=upload.recorded, background=True)
    run, state.problems = Search(gallery, settings, files, media.locations), media.errors
    with closing(run.events()) as events:
        for event in events:
            if upload.cancelled.is_set():
                run.stop()
            match event:
                case Progress():
                    state.share = min(round(event.share_read, 3), 0.99)
                case Completed(sighting=sighting) if sighting.id:
                    state.sightings.append(sighting.id)
                case Stopped():
                    state.share, state.problems = 1.0, [event.error] if event.error else []
