"""The public data sets, each a folder of pictures with CSV tables, or that folder as a zip file."""

import csv
import zipfile
from importlib.resources.abc import Traversable
from itertools import islice
from pathlib import Path

import av

from stillyou.arrays import Pixels
from stillyou.errors import InputError
from stillyou.faces import photos
from stillyou.faces.picture import RgbPicture


class Dataset:
    def __init__(self, data: Path, name: str) -> None:
        self.name = name
        self._root: Traversable
        if (data / name).is_dir():
            self._root = data / name
        elif zipfile.is_zipfile(data / f"{name}.zip"):
            self._root = zipfile.Path(data / f"{name}.zip", f"{name}/")
        else:
            raise InputError(f"{data}: it holds neither {name}/ nor {name}.zip. See docs/measurements.md.")

    def table(self, name: str = "index", split: str | None = None) -> list[dict[str, str]]:
        """The rows of a split. A table without splits is all for testing."""
        rows = csv.DictReader((self._root / f"{name}.csv").read_text("utf-8-sig").splitlines())
        if not (chosen := [row for row in rows if split in (None, row.get("split", "test"))]):
            raise InputError(f"{self.name}: {name}.csv has no {split or 'usable'} rows. See docs/measurements.md.")
        return chosen

    def files(self) -> list[str]:
        return sorted(entry.name for entry in self._root.iterdir() if not entry.name.endswith(".csv"))

    def content(self, file: str) -> bytes:
        return (self._root / file).read_bytes()

    def picture(self, file: str) -> RgbPicture:
        return RgbPicture(photos.decode(self.content(file)))


def clips(data: Path) -> list[str]:
    if not (found := sorted(map(str, (data / "clips").glob("*.m[kp][v4]")))):
        raise InputError(f"{data}: it holds no clips. See docs/measurements.md.")
    return found


def clip_frames(path: Path, apart: int = 1) -> list[Pixels]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. See docs/measurements.md.")
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 0, None, apart)]
