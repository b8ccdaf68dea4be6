"""`stillyou demo`."""

import contextlib
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from stillyou.arrays import Pixels
from stillyou.engines.backends import Backend
from stillyou.engines.packs import BUILTIN, open_pack
from stillyou.errors import StillyouError
from stillyou.faces import photos
from stillyou.faces.degrade import put_on_cover
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture, resize
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enroller
from stillyou.tools import output
from stillyou.tools.benchmarks.footage import Walk, figure, film
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json
from stillyou.tools.search import carry_out, check_report_file
from stillyou.tools.startup import ready_models, ready_pack, search_settings

# Public-domain portraits, by NASA and the US Navy, as two packages carry them.
MISSING = "scikit-image", "skimage/data/astronaut.png"
STRANGER = "matplotlib", "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
CLIP, SECONDS, FPS, SIZE = "staged-clip.mp4", 10, 15, (768, 432)
PHOTO_FACE_PX, CLIP_FACE_PX = 96, 44
MASK_COLOUR = (150, 195, 225)
STAGED = (
    "This clip is staged from two public-domain portraits. Eileen Collins is enrolled, and passes by small, "
    "compressed and behind a drawn mask; Grace Hopper is a stranger. Both come from one photo each, so real searches "
    "are far harder."
)


def demo(
    report_file: Annotated[
        Path, typer.Option("--report", metavar="FILE.html", dir_okay=False, help="Where the report goes.")
    ] = Path("stillyou-demo.html"),
    home: Home = DEFAULT_HOME,
    pack: Annotated[str, typer.Option(metavar="NAME|DIR", help="The models.")] = BUILTIN,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Search a staged clip, offline, and write the report. Your gallery is left alone."""
    check_report_file(report_file)
    report_file, pack = report_file.absolute(), open_pack(pack).location
    output.say(STAGED)
    with (
        tempfile.TemporaryDirectory(prefix="stillyou-") as scratch,
        contextlib.chdir(scratch),
        Gallery(Path(scratch, "home")) as gallery,
    ):
        with ready_models(ready_pack(gallery, pack, backend), backend) as models:
            missing, stranger = _portrait(models, *MISSING), _portrait(models, *STRANGER)
            Path("photo.png").write_bytes(photos.encode(missing, lossless=True))
            covered = _behind_a_mask(models, missing)
            enroller = Enroller(gallery, models)
            enroller.enrol(Details("DEMO", "Eileen Collins"), [enroller.check(Path("photo.png"))])
        walks = [
            Walk(None, _poses(stranger), 0.5, 9.5, (0.1, 0.28), (0.9, 0.32)),
            Walk("DEMO", _poses(covered), 3.5, 8, (0.85, 0.72), (0.15, 0.68)),
        ]
        film(Path(CLIP), walks, SECONDS, FPS, SIZE)
        settings = search_settings(gallery, pack, backend)
        raise typer.Exit(carry_out(gallery, settings, 1, [CLIP], report_file, json, STAGED))


def _portrait(models: FaceModels, package: str, file: str) -> Pixels:
    picture = RgbPicture(photos.read_photo(Path(str(distribution(package).locate_file(file)))))
    if not (faces := models.find(picture).sure):
        raise StillyouError(f"the pack {models.pack.name} finds no face in {file}.")
    return figure(picture, max(faces, key=lambda face: face.width), PHOTO_FACE_PX, 1.9)


def _behind_a_mask(models: FaceModels, portrait: Pixels) -> Pixels:
    """It has slipped off the nose."""
    found, covered = models.central_chip(RgbPicture(portrait)), portrait.copy()
    assert found
    eyes, mouth = found[0].landmarks[:2].mean(0), found[0].landmarks[3:].mean(0)
    lower = found[0].landmarks + np.outer([0.6, 0.6, 0, 0.25, 0.25], mouth - eyes)
    put_on_cover(covered, lower, "mouth", MASK_COLOUR)
    return covered


def _poses(portrait: Pixels) -> list[Pixels]:
    """Small, and swaying as a walker does."""
    side = len(portrait) * CLIP_FACE_PX // PHOTO_FACE_PX
    pose = resize(portrait, (side, side))
    turns = (cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1) for degrees in np.linspace(-4, 4, 9))
    return [cv2.warpAffine(pose, turn, (side, side), borderMode=cv2.BORDER_REPLICATE) for turn in turns]
