"""The HTML report of a search: one file that loads nothing and runs no script."""

import base64
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from itertools import islice
from pathlib import Path

import jinja2

from stillyou.engines.packs import open_pack
from stillyou.errors import StillyouError
from stillyou.faces import photos
from stillyou.faces.models import load_models
from stillyou.faces.occlusion import COVERED
from stillyou.files import write_whole
from stillyou.gallery import cases, progression, sightings
from stillyou.gallery.database import Gallery
from stillyou.gallery.sightings import Sighting
from stillyou.stream.messages import NearMiss, Settings, Source
from stillyou.text import clock_time, counted, one_in, plain_time
from stillyou.tools import output

MAX_SHEETS = 50  # each takes a quarter of a megabyte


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


def write(path: Path, gallery: Gallery, findings: Findings) -> None:
    """First without the age sheets, so that nothing which happens while they are made can lose a search's results."""
    write_whole(path, _render(gallery, findings, {}).encode())
    shown = [sighting for _, sighting in findings.sightings] + [miss.sighting for miss in findings.near_misses]
    if not (wanted := {sighting.photo: sighting.case for sighting in shown}):
        return
    sheets = {}
    try:
        with load_models(open_pack(findings.settings.pack), findings.settings.backend) as models:
            for photo_id, ref in islice(wanted.items(), MAX_SHEETS):
                if (sheet := progression.sheet(gallery, models, photo_id)) is not None:
                    sheets[photo_id] = ref, photos.encode(sheet)
    except StillyouError as error:
        output.notice(f"the report lacks age sheets: {error}")
    write_whole(path, _render(gallery, findings, sheets, max(len(wanted) - MAX_SHEETS, 0)).encode())


def _render(gallery: Gallery, findings: Findings, sheets: dict[int, tuple[str, bytes]], without_sheet: int = 0) -> str:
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
        sheets=sheets,
        without_sheet=without_sheet,
        findings=findings,
        timeline=timeline,
        covered_above=COVERED,
        cases={case.ref: case for case in cases.everyone(gallery)},
        enrolment_photo=cache(partial(cases.portrait_of, gallery, side_px=224)),  # None if closed meanwhile
        evidence_of=lambda sighting: sightings.evidence_of(gallery, sighting),
        made_at=datetime.now().astimezone().isoformat(),
    )
