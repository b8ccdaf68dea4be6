"""`stillyou inspect`. Named inspect.py, it would hide the standard module from `enroll.py` run as a script."""

from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import InputError
from stillyou.faces import boxes, photos
from stillyou.faces.align import align
from stillyou.faces.models import MIN_FACE_PX
from stillyou.faces.picture import RgbPicture
from stillyou.faces.quality import sharpness
from stillyou.text import printable
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, MinFacePx, PackName
from stillyou.tools.startup import any_pack, ready_models


def inspect(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    min_face_px: MinFacePx = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """List the faces in pictures. Nothing is stored."""
    failed, rows = False, []
    with ready_models(any_pack(home, pack), backend) as models:
        for image in images:
            try:
                picture = RgbPicture(photos.read_photo(Path(image), image))
            except InputError as error:
                output.error(str(error))
                failed = True
                continue
            faces = models.find(picture, min_face_px or MIN_FACE_PX).sure
            if not faces:
                output.say(f"{image}: no face.")
            for face in faces:
                row = {
                    "source": printable(image),
                    "box": boxes.clipped(boxes.grown(face.box.round(), 0), picture.size),
                    "confidence": round(face.score, 3),
                    "sharpness": round(sharpness(align(picture, face.landmarks)), 3),
                }
                rows.append(row)
                if json:
                    unknown = dict.fromkeys(("age", "age_low", "age_high", "occluded"))
                    output.json_line(row | {"landmarks": face.landmarks.astype(float).round(1).tolist()} | unknown)
    if rows and not json:
        output.table(list(rows[0]), (list(row.values()) for row in rows))
    raise typer.Exit(int(failed))
