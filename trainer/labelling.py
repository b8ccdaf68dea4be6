"""Has the teacher find the faces of each training picture, aligns them as the pipeline does, and caches the result."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
from filelock import FileLock

from stillyou.arrays import Pixels
from stillyou.errors import InputError, UsageError
from stillyou.faces.align import CHIP_PX, align, similarity
from stillyou.faces.detect import SMALLEST_PX, Detector, Face
from stillyou.faces.groups import Gender
from stillyou.faces.models import find_faces
from stillyou.faces.picture import RgbPicture, resize
from stillyou.files import write_whole
from stillyou.machine import cores
from stillyou.text import printable
from stillyou.trainer import teachers
from stillyou.trainer.layouts import Photo, PhotoSet

VERSION = 2  # raise it when the same picture would be cached differently
MARGIN_PX = 40
CROP_PX = CHIP_PX + 2 * MARGIN_PX
SCENE_PX = 640
SHARD = 500
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


class Labelled(msgspec.Struct, array_like=True):
    """An aligned crop with its one face, or a scene with all of its faces."""

    jpeg: bytes
    rows: list[list[float]]  # for each face: its box, five landmarks and score
    outline: list[list[float]]  # the corners of the original picture; a crop is black beyond them
    person: str = ""  # with the set, since two sets may number their people alike
    age: float | None = None
    origin: str = ""  # its set
    gender: Gender | None = None

    def pixels(self) -> Pixels:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))

    def chip(self) -> Pixels:
        """Of a crop."""
        return self.pixels()[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]

    def faces(self) -> list[Face]:
        return [Face(row[:4], row[4:14].reshape(5, 2), float(row[14])) for row in np.array(self.rows, np.float32)]


@dataclass(frozen=True)
class Splits:
    train: list[Labelled]
    val: list[Labelled]


Label = Callable[[Detector, RgbPicture], Labelled]


def crop(detector: Detector, picture: RgbPicture) -> Labelled:
    found = find_faces(detector, picture)
    if not found.sure or (face := found.central(picture)) is None:
        raise InputError("no face was found.")
    matrix = similarity(face.landmarks) + np.array([0, 0, MARGIN_PX])
    half = face.size / 2 * np.hypot(*matrix[0, :2])  # setting a face upright does not widen it
    moved = face.moved(matrix)
    upright = replace(moved, box=np.r_[moved.centre - half, moved.centre + half])
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.subtract(picture.size, 1)
    outline = corners @ matrix[:, :2].T + matrix[:, 2]
    return Labelled(_jpeg(align(picture, face.landmarks, MARGIN_PX)), [_row(upright)], outline.tolist())


def scene(detector: Detector, picture: RgbPicture) -> Labelled:
    zoom = min(1, SCENE_PX / max(picture.size))
    width, height = (max(1, round(side * zoom)) for side in picture.size)
    picture = RgbPicture(resize(picture.pixels, (width, height)))
    found = find_faces(detector, picture, SMALLEST_PX)
    return Labelled(_jpeg(picture.pixels), [_row(face) for face in found.sure + found.faint], [])


@dataclass
class Cache:
    folder: Path
    teachers: Path
    tracked: Callable[[Sequence[Any], str], Iterable[Any]]
    notice: Callable[[str], None]
    counts: dict[str, int] = field(default_factory=dict)  # of pictures to train on, by set

    def splits(self, paths: Sequence[str], label: Label) -> Splits:
        """Test splits are never opened."""
        sets = [PhotoSet(Path(path)) for path in paths]
        for photos in sets:
            if photos.unplaced:
                count, first = len(photos.unplaced), photos.unplaced[0]
                self.notice(f"{photos.path}: {count:,} pictures are left out for their names, such as {first}.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")  # these are people's photos
        train, val = (
            [item for photos in sets for item in self._labelled(photos, split, label)] for split in ("train", "val")
        )
        if not train or not val:
            raise UsageError(
                f"{', '.join(paths)}: {len(train)} usable pictures for training and {len(val)} for validation. Both "
                'need some: add people, or give a "split" column.'
            )
        return Splits(train, val)

    def _labelled(self, photos: PhotoSet, split: str, label: Label) -> list[Labelled]:
        listed, model = photos.of_split(split), teachers.yunet(self.teachers)

        def shard(part: list[Photo]) -> list[Labelled | str]:
            facts = [VERSION, label.__name__, model.key, [photos.stamp(photo) for photo in part]]
            path = self.folder / f"{photos.name}-{hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]}.msgpack"
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    detector = teachers.labeller(model, threads=1)
                    write_whole(path, msgspec.msgpack.encode([_attempt(photos, p, detector, label) for p in part]))
            return msgspec.msgpack.decode(path.read_bytes(), type=list[Labelled | str])

        pool = ThreadPoolExecutor(cores())
        try:
            jobs = [pool.submit(shard, listed[start : start + SHARD]) for start in range(0, len(listed), SHARD)]
            results = [
                item for job in self.tracked(jobs, f"Labelling {photos.name} ({split})") for item in job.result()
            ]
        finally:
            pool.shutdown(cancel_futures=True)
        failed = [item for item in results if isinstance(item, str)]
        if split == "train":
            self.counts[photos.name] = self.counts.get(photos.name, 0) + len(listed) - len(failed)
        if failed:
            self.notice(f"{len(failed):,} of {len(listed):,} {split} pictures are left out, such as {failed[0]}")
        return [
            msgspec.structs.replace(
                item,
                person=photo.person and f"{photos.path}: {photo.person}",
                age=photo.age,
                origin=photos.name,
                gender=photo.gender,
            )
            for item, photo in zip(results, listed, strict=True)
            if isinstance(item, Labelled)
        ]


def _attempt(photos: PhotoSet, photo: Photo, detector: Detector, label: Label) -> Labelled | str:
    """The labelled picture, or why there is none."""
    try:
        picture = photos.picture(photo)
    except InputError as error:
        return printable(str(error))
    try:
        return label(detector, picture)
    except InputError as error:
        return printable(f"{photos.path}: {photo.file}: {error}")


def _row(face: Face) -> list[float]:
    return [*face.box.tolist(), *face.landmarks.ravel().tolist(), face.score]


def _jpeg(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], JPEG)[1].tobytes()
