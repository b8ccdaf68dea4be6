"""`stillyou inspect`. Named inspect.py, it would hide the standard module from `enroll.py` run as a script."""

from pathlib import Path
from typing import Annotated

import typer

from stillyou.arrays import Pixels
from stillyou.engines.backends import Backend
from stillyou.errors import InputError
from stillyou.faces import boxes, photos
from stillyou.faces.age import Age
from stillyou.faces.detect import Face
from stillyou.faces.models import MIN_FACE_PX
from stillyou.faces.occlusion import Cover
from stillyou.faces.picture import Picture, RgbPicture
from stillyou.faces.quality import sharpness
from stillyou.faces.upright import find_upright
from stillyou.text import age_range, printable
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, MinFacePx, PackName
from stillyou.tools.startup import any_pack, ready_models

COLUMNS = "source", "box", "confidence", "sharpness"


def inspect(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    min_face_px: MinFacePx = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """List the faces in pictures, with their age and how covered they are. Nothing is stored."""
    failed, rows = False, []
    with ready_models(any_pack(home, pack), backend) as models:
        for image in images:
            try:
                picture = RgbPicture(photos.read_photo(Path(image), image))
            except InputError as error:
                output.error(str(error))
                failed = True
                continue
            picture, found = find_upright(models, picture, min_face_px or MIN_FACE_PX)
            faces = found.sure
            if not faces:
                output.say(f"{image}: no face.")
            chips = models.chips([(picture, face) for face in faces])
            examined = models.examiner.examine(chips)
            for face, chip, seen, age in zip(faces, chips, examined, models.examiner.ages(examined), strict=True):
                row = describe(image, picture, face, chip, seen.cover, age)
                if json:
                    output.json_line(row)
                years = age_range(age.years, age.low, age.high) if age else "too covered"
                rows.append([*(row[column] for column in COLUMNS), years, f"{seen.cover.share:.0%}"])
    if rows and not json:
        output.table((*COLUMNS, "age", "covered"), rows)
    raise typer.Exit(int(failed))


def describe(
    image: str, picture: Picture, face: Face, chip: Pixels, cover: Cover, age: Age | None
) -> dict[str, object]:
    return {
        "source": printable(image),
        "box": boxes.clipped(boxes.grown(face.box.round(), 0), picture.size),
        "confidence": round(face.score, 3),
        "sharpness": round(sharpness(chip), 3),
        "landmarks": face.landmarks.astype(float).round(1).tolist(),
        "age": age and age.years,
        "age_low": age and age.low,
        "age_high": age and age.high,
        "occluded": round(cover.share, 3),
    }
