"""`stillyou progress`."""

from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import InputError, UsageError
from stillyou.faces import photos
from stillyou.faces.align import align
from stillyou.faces.groups import GROUPS, read_gender
from stillyou.faces.sheet import age_sheet
from stillyou.gallery import dates
from stillyou.gallery.choosing import SeveralFaces, choose_face
from stillyou.gallery.lives import OLDEST, Life
from stillyou.text import printable
from stillyou.tools import output, sheets
from stillyou.tools.options import DEFAULT_HOME, BackendName, Born, FaceNumber, GenderText, Home, Json, PackName, Sheet
from stillyou.tools.startup import any_pack, ready_models


def progress(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO", readable=False)],
    out: Sheet,
    age: Annotated[
        float | None, typer.Option(metavar="YEARS", help="Their age in the photo.", show_default="estimated")
    ] = None,
    born: Born = None,
    taken: Annotated[str | None, typer.Option(metavar="DATE", help="When the photo was taken.")] = None,
    gender: GenderText = None,
    face: FaceNumber = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Make a sheet of a face in each of ten age groups. Nothing is stored."""
    sheets.check(out, photo)
    try:
        known, chosen = _known_age(age, born, taken), read_gender(gender or "")
    except InputError as error:
        raise UsageError(str(error)) from None
    pixels = photos.read_photo(photo)
    with ready_models(any_pack(home, pack), backend) as models:
        try:
            found = choose_face(models, pixels, photo, face)
        except SeveralFaces as error:
            output.numbered_faces(error.thumbnails)
            raise
        chip = align(found.picture, found.face.landmarks)
        years = models.examiner.estimate([chip])[0].years if known is None else known
        sheets.write(out, age_sheet(models.examiner, chip, years, chosen))
    for text in found.notices:
        output.notice(f"{photo}: {text}.")
    if json:
        facts = {"age": round(years, 1), "estimated": known is None, "gender": chosen, "groups": GROUPS}
        output.json_line({"source": printable(str(photo)), "file": printable(str(out)), **facts})
    else:
        start = f"{'an estimated' if known is None else 'the'} age of {years:.0f}"
        output.result(f"The faces are generated from {start}, and are a guess. The sheet: {out}")


def _known_age(age: float | None, born: str | None, taken: str | None) -> float | None:
    if bool(born) != bool(taken) or (born and age is not None):
        raise InputError("give --age, or both --born and --taken.")
    if born and taken:
        born, taken = dates.parse(born), dates.parse(taken)
        if dates.latest(taken) < dates.earliest(born):
            raise InputError(f"a photo taken {taken} is older than the birth, {born}.")
        age = Life.of(born, taken, None).years
    if age is not None and not 0 <= age <= OLDEST:
        raise InputError(f"the age in the photo is from 0 to {OLDEST} years, not {age:.0f}.")
    return age
