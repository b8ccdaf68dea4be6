"""`stillyou watch`."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import UsageError
from stillyou.faces.occlusion import COVERED
from stillyou.gallery import dates
from stillyou.gallery.cameras import Status
from stillyou.gallery.database import Gallery
from stillyou.gallery.sightings import Sighting
from stillyou.stream.messages import Alert, CameraUp, Message, Note, Progress, Ready, Restarted, Stopped
from stillyou.stream.site import CameraConfig, Site, read_site
from stillyou.stream.watch import Watch
from stillyou.text import counted, one_in, plain_time
from stillyou.tools import output
from stillyou.tools.options import (
    DEFAULT_HOME,
    BackendName,
    Cluster,
    FalseAlertRate,
    Home,
    Host,
    Json,
    MinFacePx,
    PackName,
    Port,
)
from stillyou.tools.serve import desk_of, recall_policy, running_site
from stillyou.tools.startup import announce_cases, crew_of, search_settings, stopped_by_signals

MAX_CAMERAS, MAX_ON_CLUSTER = 256, 2000


def watch(
    urls: Annotated[list[str] | None, typer.Argument(metavar="URL...", help="rtsp://user:password@host/path")] = None,
    config: Annotated[Path | None, typer.Option(metavar="site.toml", help="Cameras and settings, from a file.")] = None,
    false_alert_rate: FalseAlertRate = None,
    min_face_px: MinFacePx = None,
    serve: Annotated[bool, typer.Option("--serve", help="Run the review desk too.")] = False,
    port: Port = None,
    host: Host = None,
    heartbeat: Annotated[
        Path | None,
        typer.Option(
            envvar="STILLYOU_HEARTBEAT", metavar="FILE", dir_okay=False, help="Touch it while frames are analysed."
        ),
    ] = None,
    cluster: Cluster = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Watch live cameras until Ctrl-C."""
    if urls and config:
        raise UsageError("give the cameras' URLs or --config, not both.")
    if (host or port is not None) and not serve:
        raise UsageError("--host and --port are the desk's. Add --serve.")
    if heartbeat and not os.access(heartbeat.parent, os.W_OK):
        raise UsageError(f"--heartbeat: cannot write in {heartbeat.parent}.")
    site = read_site(config) if config else Site([CameraConfig(url) for url in dict.fromkeys(urls or ())])
    if not 1 <= len(site.camera) <= (most := MAX_ON_CLUSTER if cluster else MAX_CAMERAS):
        raise UsageError(f"give from 1 to {most:,} cameras, as URLs or with --config site.toml.")
    sources = [camera.source() for camera in site.camera]
    with Gallery(home) as gallery, crew_of(cluster, backend) as crew:
        settings = search_settings(
            gallery,
            pack,
            backend,
            false_alert_rate=false_alert_rate or site.false_alert_rate,
            min_face_px=min_face_px or site.min_face_px,
        )
        if serve and not config:
            recall_policy(gallery, site)
        run = Watch(gallery, settings, sources, [camera.url for camera in site.camera], crew)
        beside = running_site(gallery, settings, site, desk_of(site, host, port) if serve else None)
        with stopped_by_signals(run.stop), beside, closing(run.events()) as events:
            _follow(gallery, events, run.board.statuses, heartbeat, json)
    for camera in run.board.statuses:
        damaged = f", {camera.damaged:,} damaged" * bool(camera.damaged)
        counts = f"{counted(camera.frames, 'frame')}, {camera.dropped:,} dropped{damaged}"
        output.say(f"{camera.name}: {counts if camera.size else 'never gave a picture'}.")
    raise typer.Exit(0 if all(camera.size for camera in run.board.statuses) else 1)


def _follow(
    gallery: Gallery, events: Iterator[Message], cameras: list[Status], heartbeat: Path | None, json: bool
) -> None:
    states: dict[int, str] = {}
    next_beat = 0.0

    def tell(source: int, state: str, style: str) -> None:
        if states.get(source) != state:  # a camera that stays down says so once
            states[source] = state
            output.say(state, style)

    cases, day = announce_cases(gallery, needed=False), dates.today()
    for event in events:
        match event:
            case Ready():
                output.say(f"Watching {counted(len(cameras), 'camera')} for {counted(cases, 'case')}: {event.engines}.")
            case Alert():
                _alert(event.sighting, json)
            case CameraUp(size=(width, height)):
                tell(event.source, f"{cameras[event.source].name}: connected, {width}x{height}.", "green")
            case Stopped():
                tell(event.source, f"{event.error} Trying again.", "red")
            case Progress() if heartbeat and time.monotonic() >= next_beat:
                with suppress(OSError):  # the health check will tell; the cameras matter more
                    heartbeat.touch()
                next_beat = time.monotonic() + 1
            case Note():
                output.notice(event.text)
            case Restarted():
                output.notice(f"{event.cause}. Starting again.")
        if day != dates.today():
            cases, day = announce_cases(gallery, needed=False), dates.today()


def _alert(sighting: Sighting, json: bool) -> None:
    if json:
        output.json_line(sighting)
        return
    where = ", ".join(filter(None, (sighting.camera or sighting.source, sighting.place)))
    output.result(
        f"{plain_time(sighting.seen_at or '')}  sighting {sighting.id}: case {sighting.case} at {where}, "
        f"score {sighting.score:.2f} ({one_in(sighting.chance)} strangers as alike)"
        + (f", age {sighting.age_text}" if sighting.age_text else "")
        + (f", {sighting.occluded:.0%} covered" if (sighting.occluded or 0) > COVERED else ""),
        "bold",
    )
