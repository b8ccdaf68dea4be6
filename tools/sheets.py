"""Picture files that commands write."""

from pathlib import Path

from stillyou.arrays import Pixels
from stillyou.errors import UsageError
from stillyou.faces import photos
from stillyou.files import write_whole


def check(out: Path, source: Path) -> None:
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(f"{out}: the sheet's name ends in .png or .jpg.")
    if out.exists() and source.exists() and out.samefile(source):
        raise UsageError(f"{out}: this is the picture itself. Give another --out.")


def write(out: Path, sheet: Pixels) -> None:
    write_whole(out, photos.encode(sheet, lossless=out.suffix.lower() == ".png"))
