"""`stillyou search`."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import InputError, StillyouError, UsageError
from stillyou.gallery import dates
from stillyou.gallery.database import Gallery
from stillyou.stream import recordings
from stillyou.stream.messages import Completed, Message, NearMiss, Note, Progress, Ready, Restarted, Settings, Stopped
from stillyou.stream.search import PIECE_S, Search
from stillyou.stream.supervisor import Crew, supervise
from stillyou.text import counted
from stillyou.tools import output, report
from stillyou.tools.options import (
    DEFAULT_HOME,
    BackendName,
    Cluster,
    EveryFrame,
    FalseAlertRate,
    Home,
    Json,
    MinFacePx,
    PackName,
)
from stillyou.tools.report import Findings
from stillyou.tools.startup import announce_cases, crew_of, search_settings, stopped_by_signals

INTERRUPTED = 130


def search(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, pictures, and folders of either.")],
    recorded: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When the footage began; a date will do.", show_default="from each file"),
    ] = None,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.html", dir_okay=False, help="Write a report.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, max=100, help="Add each case's N best near misses. Audited.")
    ] = 0,
    false_alert_rate: FalseAlertRate = None,
    min_face_px: MinFacePx = None,
    every_frame: EveryFrame = False,
    piece_seconds: Annotated[
        int, typer.Option(metavar="N", min=2, help="The length of the pieces that are shared out and remembered.")
    ] = round(PIECE_S),
    cluster: Cluster = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Search recordings and pictures for the enrolled people."""
    if any("://" in path for path in paths):
        raise UsageError("`search` reads files. For a camera, use `stillyou watch URL`.")
    if top and json and not report_file:
        raise UsageError("near misses are not sightings, so --json leaves them out. Add --report FILE.html.")
    if report_file:
        check_report_file(report_file)
    try:
        began = None if recorded is None else dates.moment(recorded)
    except InputError as error:
        raise UsageError(f"--recorded: {error}") from None

    with Gallery(home) as gallery:
        cases = announce_cases(gallery, needed=True)
        settings = search_settings(
            gallery,
            pack,
            backend,
            false_alert_rate=false_alert_rate,
            min_face_px=min_face_px,
            every_frame=every_frame,
            top=top,
            recorded=began,
        )
        with crew_of(cluster, backend) as crew:
            status = carry_out(gallery, settings, cases, paths, report_file, json, crew=crew, piece_s=piece_seconds)
    raise typer.Exit(status)


def carry_out(
    gallery: Gallery,
    settings: Settings,
    cases: int,
    paths: list[str],
    report_file: Path | None,
    json: bool,
    preface: str = "",
    crew: Crew = supervise,
    piece_s: float = PIECE_S,
) -> int:
    """Search, show and report. Gives the exit status."""
    media = recordings.collect(paths)
    findings = Findings(settings, media.sources, cases, list(media.errors), preface)
    for error in media.errors:
        output.error(error)
    run = Search(gallery, settings, media.sources, media.locations, crew, piece_s)
    with stopped_by_signals(run.stop), closing(run.events()) as events:
        _follow(run, events, findings, json)
    if not json:
        _tables(findings)
    if report_file:
        gallery.audit("report", sightings=[s.id for _, s in findings.sightings], near_misses=len(findings.near_misses))
        report.write(report_file, gallery, findings)

    output.say(
        f"{counted(len(findings.sightings), 'sighting')}. Searched {len(findings.searched):,} of "
        f"{counted(len(media.sources) + len(media.errors), 'file')} in full, for {counted(cases, 'case')}"
        + (f", with the {findings.engines}." if findings.engines else ".")
        + (f" Passed over {counted(media.passed_over, 'other file')}." if media.passed_over else "")
        + (f" Report: {report_file}" if report_file else "")
    )
    return INTERRUPTED if run.stopping else 1 if findings.problems else 0


def _follow(run: Search, events: Iterator[Message], findings: Findings, json: bool) -> None:
    sizes = [max(source.size, 1) for source in findings.sources]
    shares = [0.0] * len(sizes)

    def problem(text: str) -> None:
        findings.problems.append(text)
        output.error(text)

    with output.progress() as bar:
        task = bar.add_task("Starting", total=sum(sizes))

        def advance(source: int, share: float) -> None:
            bar.update(task, advance=(share - shares[source]) * sizes[source])
            bar.update(task, description=f"Searching, {len(findings.sightings)} found")
            shares[source] = share

        try:
            for event in events:
                match event:
                    case Ready():
                        findings.engines = event.engines
                    case Progress():
                        advance(event.source, event.share_read)
                        findings.lengths_s[event.source] = event.time_s
                    case Completed():
                        findings.sightings.append((event.source, event.sighting))
                        if json:
                            output.json_line(event.sighting)
                    case NearMiss():
                        findings.near_misses.append(event)
                    case Stopped():
                        advance(event.source, 1)
                        if event.error:
                            problem(event.error)
                        else:
                            findings.searched.add(event.source)
                    case Note():
                        output.notice(event.text)
                    case Restarted():
                        output.notice(f"{event.cause}. The unfinished pieces are begun again.")
        except StillyouError as error:  # what was found so far is still shown
            problem(str(error))
    findings.sightings.sort(key=lambda item: (item[0], item[1].start_s))
    left = run.left()
    for number, stretches in left.items():
        label = findings.sources[number].label
        if stretches:
            problem(f"{label}: not searched in full {stretches}.")
        else:
            findings.problems.append(f"{label}: the search stopped before the end of this file.")
    if left:
        first = findings.sources[min(left)].label
        output.error(f"stopped with {counted(len(left), 'file')} not searched in full, from {first} on.")


def _tables(findings: Findings) -> None:
    groups = {
        "Sightings (candidates until a person confirms them)": [sighting for _, sighting in findings.sightings],
        "Near misses (below the threshold)": [miss.sighting for miss in findings.near_misses],
    }
    for title, sightings in groups.items():
        if sightings:
            output.sightings_table(title, sightings)


def check_report_file(path: Path) -> None:
    """Before the search, which may take hours. `--report clips/*.mp4` must not overwrite the first recording."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path}: a report's name ends in .html.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"{path}: cannot write in {folder}.")
