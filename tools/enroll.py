"""`stillyou enroll`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import InputError, UsageError
from stillyou.gallery import cases, dates
from stillyou.gallery.cases import Details
from stillyou.gallery.choosing import SeveralFaces
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enrolled, Enroller
from stillyou.gallery.roster import Roster
from stillyou.text import counted
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Born, FaceNumber, GenderText, Home, Json, PackName
from stillyou.tools.startup import ready_models, ready_pack


def enroll(
    photos: Annotated[list[Path] | None, typer.Argument(metavar="PHOTO...", readable=False, show_default=False)] = None,
    case: Annotated[str | None, typer.Option(metavar="REF", help="Your reference for the case; not a name.")] = None,
    name: Annotated[str | None, typer.Option(help="The person's name.")] = None,
    born: Born = None,
    taken: Annotated[str | None, typer.Option(metavar="DATE", help="When the photos were taken.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day to search.", show_default="in a year")
    ] = None,
    gender: GenderText = None,
    face: FaceNumber = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Columns: case,photo,name,born,taken,expires,gender,face.")
    ] = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Open a case, or add photos to it. Without a photo, correct or extend the case."""
    if csv:
        if photos or any((case, name, born, taken, expires, gender, face)):
            raise UsageError("--csv takes everything from the file. Leave out the photos and the case's options.")
        roster = Roster(csv)
        with _enroller(home, pack, backend) as enroller:
            raise typer.Exit(_enrol_rows(enroller, roster, json))

    if not case or not (photos or ((name or born or expires or gender) and not taken)):
        raise UsageError("give --case REF and at least one photo, or --csv FILE.")
    if face and len(photos or ()) != 1:
        raise UsageError("--face goes with one photo. Enrol the others in a second call.")
    try:
        born, taken, expires = (None if day is None else dates.parse(day) for day in (born, taken, expires))  # not ""
        details = Details.typed(case, name, born, taken, expires, gender)
    except InputError as error:
        raise UsageError(str(error)) from None

    if not photos:
        with Gallery(home) as gallery:
            cases.amend(gallery, details)
            if born or gender:
                try:
                    ready_pack(gallery, pack, backend)  # makes the age groups again, for cameras that are being watched
                except UsageError as error:
                    output.notice(f"the next search will make the case's age groups again, since {error}")
        _show(Enrolled(details.ref), json)
        return
    with _enroller(home, pack, backend) as enroller:
        checked = []
        for path in photos:
            try:
                checked.append(enroller.check(path, face))
            except InputError as error:
                if isinstance(error, SeveralFaces):
                    output.numbered_faces(error.thumbnails)
                output.error(str(error))
        if len(checked) < len(photos):
            output.say("Nothing was enrolled.")
            raise typer.Exit(1)
        _show(enroller.enrol(details, checked), json)


@contextmanager
def _enroller(home: Path, pack: str | None, backend: Backend) -> Iterator[Enroller]:
    with Gallery(home) as gallery, ready_models(ready_pack(gallery, pack, backend), backend) as models:
        yield Enroller(gallery, models)


def _enrol_rows(enroller: Enroller, roster: Roster, json: bool) -> int:
    if roster.unknown_columns:
        output.notice(f"{roster.path}: these columns are not used: {', '.join(roster.unknown_columns)}.")
    failed = 0
    for row in output.tracked(roster.rows, "Enrolling"):
        try:
            details, photo, face = roster.read(row)
            _show(enroller.enrol(details, [enroller.check(photo, face)], reopen=False), json)
        except InputError as error:
            failed += 1
            output.error(f"{roster.path}, line {row.line}: {str(error).replace('--face N', 'a column named face')}")
    output.say(f"{len(roster.rows) - failed:,} of {counted(len(roster.rows), 'row')} enrolled.")
    return 1 if failed else 0


def _show(enrolled: Enrolled, json: bool) -> None:
    for text in enrolled.notices:
        output.notice(text)
    if json:
        output.json_line(enrolled)
        return
    done = [f"{counted(len(enrolled.added), 'photo')} enrolled"] if enrolled.added else []
    done += [f"{counted(enrolled.already_there, 'photo')} already there"] if enrolled.already_there else []
    output.result(f"Case {enrolled.case}: {', '.join(done) or 'updated'}.")


if __name__ == "__main__":
    from stillyou.tools.cli import main

    main(["enroll", *sys.argv[1:]])
