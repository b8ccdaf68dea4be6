"""How the site is doing: cameras, events, metrics and health."""

import time
from collections.abc import Iterator, Mapping
from typing import Annotated, get_args

from fastapi import Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stillyou.gallery import cameras, cases, events, sightings
from stillyou.gallery.cameras import Status
from stillyou.gallery.database import MAX_ID, Gallery
from stillyou.gallery.events import Event
from stillyou.review.access import Here, Limit, as_json, missing, needs, router
from stillyou.review.accounts import Role

routes = router("site")
PREVIEW_WAIT_S = 3.0


@routes.get("/api/cameras", **needs(Role.VIEWER, list[Status]))
def list_cameras(visit: Here) -> Response:
    """Those of every `watch` on this gallery."""
    return as_json(cameras.statuses(visit.gallery))


@routes.get("/api/cameras/preview", **needs(Role.VIEWER, "image/jpeg"))
def show_preview(visit: Here, name: str) -> Response:
    """A coarse picture of the last seconds, with faces blurred."""
    cameras.ask_for_previews(visit.gallery)
    up = any(camera.name == name and camera.state == "up" for camera in cameras.statuses(visit.gallery))
    deadline = time.monotonic() + PREVIEW_WAIT_S
    while not (jpeg := cameras.preview(visit.gallery, name)):
        if not up or time.monotonic() > deadline:
            raise missing("preview")
        time.sleep(0.1)
    return Response(jpeg, media_type="image/jpeg")


@routes.get("/api/events", **needs(Role.VIEWER, list[Event]))
def replay(
    visit: Here, after: Annotated[int, Query(ge=0, le=MAX_ID, description="An event's id.")] = 0, limit: Limit = 100
) -> Response:
    """The events after one, in order."""
    visit.desk.note_view(visit.gallery, None, "list", of="events")
    return as_json(events.after(visit.gallery, after, limit))


@routes.get("/metrics", **needs(Role.VIEWER, "text/plain"))
def metrics(visit: Here) -> Response:
    """For Prometheus."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Metrics(visit.gallery, visit.desk.receivers))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@routes.get("/healthz", **needs(None, dict[str, str]))
def health(visit: Here) -> Response:
    """Answers 200 while the desk runs and can read the gallery."""
    visit.gallery.setting("revision")
    return as_json({"status": "ok"})


class _Metrics(Collector):
    def __init__(self, gallery: Gallery, receivers: list[str]) -> None:
        self._gallery, self._receivers = gallery, receivers

    def collect(self) -> Iterator[Metric]:
        gallery, statuses = self._gallery, cameras.statuses(self._gallery)
        yield GaugeMetricFamily("stillyou_photos", "Photos that are searched for", cases.photos_searched_for(gallery))
        yield CounterMetricFamily("stillyou_raised_sightings", "Sightings ever stored", gallery.last_id("sightings"))
        backlogs = {name: events.backlog(gallery, name) for name in self._receivers}
        states = {state: sightings.count(gallery, state) for state in get_args(sightings.State)}
        yield _by("state", GaugeMetricFamily, "sightings", "Stored sightings", states)
        yield _by("receiver", GaugeMetricFamily, "outbox_events", "Events not yet delivered", backlogs)
        ups = {camera.name: camera.state == "up" for camera in statuses}
        yield _by("camera", GaugeMetricFamily, "camera_up", "Whether it gives pictures", ups)
        for kind, name, field, meaning in (
            (GaugeMetricFamily, "camera_fps", "fps", "Frames received a second"),
            (GaugeMetricFamily, "camera_looks_per_second", "looks_per_s", "Frames analysed a second"),
            (CounterMetricFamily, "camera_frames", "frames", "Frames received"),
            (CounterMetricFamily, "camera_dropped_frames", "dropped", "Frames dropped for want of time"),
            (CounterMetricFamily, "camera_damaged_frames", "damaged", "Frames spoilt by lost packets"),
        ):
            yield _by("camera", kind, name, meaning, {camera.name: getattr(camera, field) for camera in statuses})


def _by(
    label: str,
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    meaning: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(f"stillyou_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
