"""`stillyou restore`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from stillyou.arrays import Pixels
from stillyou.engines.backends import Backend
from stillyou.errors import InputError
from stillyou.faces import marks, photos
from stillyou.faces.examine import Examined
from stillyou.faces.models import MIN_FACE_PX
from stillyou.faces.picture import RgbPicture
from stillyou.faces.upright import find_upright
from stillyou.tools import output, sheets
from stillyou.tools.inspect_faces import describe
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, MinFacePx, PackName, Sheet
from stillyou.tools.startup import any_pack, ready_models

MAX_FACES = 100
TINT = np.array([255, 40, 90])


def restore(
    image: Annotated[str, typer.Argument(metavar="IMAGE")],
    out: Sheet,
    min_face_px: MinFacePx = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Show each covered face of a picture as it is, with its cover marked, and restored."""
    sheets.check(out, Path(image))
    picture = RgbPicture(photos.read_photo(Path(image), image))
    with ready_models(any_pack(home, pack), backend) as models:
        picture, found = find_upright(models, picture, min_face_px or MIN_FACE_PX)
        faces = found.sure
        if not faces:
            raise InputError(f"{image}: no face found. For a small one, lower --min-face-px.")
        if len(faces) > MAX_FACES:
            raise InputError(f"{image}: {len(faces)} faces are over the limit of {MAX_FACES}. Crop the picture.")
        chips = models.chips([(picture, face) for face in faces])
        examined = models.examiner.examine(chips)
        ages = models.examiner.ages(examined)
    covered = [index for index, face in enumerate(examined) if face.restored is not None]
    shown = covered or range(len(faces))
    sheets.write(out, np.vstack([_row(examined[index]) for index in shown]))
    for index in shown if json else ():
        output.json_line(describe(image, picture, faces[index], chips[index], examined[index].cover, ages[index]))
    news = "What is restored is a guess" if covered else "No face is covered, so nothing was restored"
    (output.say if json else output.result)(f"{news}. The sheet: {out}")


def _row(face: Examined) -> Pixels:
    seen = marks.captioned(face.chip, "as seen")
    if face.restored is None:
        return np.hstack([seen, marks.captioned(face.chip, "not covered"), marks.captioned(face.chip, "unchanged")])
    tinted = np.where(face.cover.hole()[..., None], (face.chip + TINT) // 2, face.chip).astype(np.uint8)
    found = marks.captioned(tinted, f"{face.cover.share:.0%} covered")
    return np.hstack([seen, found, marks.as_generated(face.restored)])
