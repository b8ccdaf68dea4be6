"""The HTML report of a search: one file that loads nothing and runs no script."""

import base64
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

import jinja2

from stillyou.faces import photos
from stillyou.faces.occlusion import COVERED
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import cases, sightings
from stillyou.gallery.database import Gallery
from stillyou.gallery.sightings import Sighting
from stillyou.stream.messages import NearMiss, Settings, Source
from stillyou.text import clock_time, counted, one_in, plain_time


@dataclass
class Findings:
    """What a search found. Sources are known by their index."""

    settings: Settings
    sources: list[Source]
    cases: int
    problems: list[str]
    preface: str = ""
    engines: str = ""
    sightings: list[tuple[int, Sighting]] = field(default_factory=list)
    near_misses: list[NearMiss] = field(default_factory=list)
    lengths_s: dict[int, float] = field(default_factory=dict)
    searched: set[int] = field(default_factory=set)


def render(gallery: Gallery, findings: Findings) -> str:
    @cache
    def enrolment_photo(photo_id: int) -> bytes | None:
        png = gallery.value("SELECT png FROM photos WHERE id = ?", photo_id)
        if png is None:  # its case was closed during the search
            return None
        picture = RgbPicture(photos.decode(png))
        margin = picture.size[0] // 7
        return photos.encode(
            picture.rgb((margin, margin, picture.size[0] - margin, picture.size[1] - margin), (224, 224))
        )

    timeline: dict[int, list[Sighting]] = {}
    for source, sighting in findings.sightings:
        timeline.setdefault(source, []).append(sighting)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stillyou.tools", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clock_time=clock_time,
        counted=counted,
        one_in=one_in,
        plain_time=plain_time,
        data_url=lambda jpeg: "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
    )
    return environment.get_template("report.html").render(
        findings=findings,
        timeline=timeline,
        covered_above=COVERED,
        cases={case.ref: case for case in cases.everyone(gallery)},
        enrolment_photo=enrolment_photo,
        evidence_of=lambda sighting: sightings.evidence_of(gallery, sighting),
        made_at=datetime.now().astimezone().isoformat(),
    )
