"""Lists the photos of a training set, with who is in them and their split, from a CSV table or from their names."""

import hashlib
import re
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from stillyou.errors import InputError, UsageError
from stillyou.faces.groups import GENDER_WORDS, Gender
from stillyou.faces.photos import read_photo
from stillyou.faces.picture import RgbPicture
from stillyou.spreadsheet import Row, read_table

COLUMNS = ("file", "person", "age", "gender", "split")
SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
TEST_SETS = re.compile(r"lfw.*|mfr2|portraits", re.IGNORECASE)
PICTURE = re.compile(r".*\.(jpe?g|png)", re.IGNORECASE)
HELD_OUT = 0.1  # for validation, and as much again for testing
# How each publisher names its pictures.
PUBLISHED = {
    name: re.compile(pattern + r"(\.?j?pg\.chip)?\.(jpe?g|png)", re.IGNORECASE)
    for name, pattern in {
        "utkface": r"(?P<age>\d{1,3})_(?P<gender>\d?)_(\d?_)?\d{14,} ?",
        "fgnet": r"(?P<person>\d{3})A(?P<age>\d\d)[a-z]?",
        "morph": r"0*(?P<person>\d+)_\d+(?P<gender>[MF])(?P<age>\d\d)",
        "cacd": r"(?P<age>\d\d)_(?P<person>.+)_\d{4}",
        "calfw": r"(?P<person>\D.*(?-i:[a-z]).*)_\d{4}",
    }.items()
}
PUBLISHED_GENDERS: dict[str, Gender] = {"0": "male", "1": "female", "M": "male", "F": "female"}


@dataclass(frozen=True)
class Photo:
    file: str
    person: str = ""  # where known
    age: float | None = None
    split: str = ""
    name: str = ""  # the same wherever the set lies, and for a raw photo as for its crop
    gender: Gender | None = None


class PhotoSet:
    """A folder, a zip file, or a CSV table whose paths start at its own folder."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise UsageError(
                f"{path}: no such data set. Paths in a config start at the config's own folder; a run keeps them in "
                "its config.json."
            )
        self.path, self._zip = path, zipfile.ZipFile(path) if zipfile.is_zipfile(path) else None
        self._folder = path if path.is_dir() else path.parent
        self.name = path.stem if self._zip else self._folder.name
        self.unplaced: list[str] = []  # pictures whose names do not fit the publisher's
        if TEST_SETS.fullmatch(self.name):
            raise UsageError(f"{path}: this set is for testing, and figures would mean nothing after training on it.")
        if path.is_dir() or self._zip:
            listed = self._from_contents()
        elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
            listed = self._from_table(path.name)
        else:
            raise UsageError(f"{path}: not a folder, a zip file or a CSV file. Unpack it first.")
        self.photos = self._in_splits(self._once_each(list(listed)))
        if not self.photos:
            raise UsageError(f"{path}: it lists no pictures.")

    def of_split(self, split: str) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def picture(self, photo: Photo) -> RgbPicture:
        label = f"{self.path}: {photo.file}"
        try:
            return RgbPicture(read_photo(self._read(photo.file), label))
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{label}: missing, or it cannot be read.") from None

    def stamp(self, photo: Photo) -> str:
        """Changes when the file does."""
        try:
            if self._zip:
                return f"{photo.file} {self._zip.getinfo(photo.file).CRC}"
            facts = (self._folder / photo.file).stat()
        except (OSError, KeyError):
            return photo.file
        return f"{photo.file} {facts.st_size} {facts.st_mtime_ns}"

    def _read(self, file: str) -> bytes:
        try:
            return self._zip.read(file) if self._zip else (self._folder / file).read_bytes()
        except RuntimeError as error:  # a password, or a compression that Python lacks
            raise UsageError(f"{self.path}: {error}. Unpack it first.") from None

    def _from_contents(self) -> Iterator[Photo]:
        names = self._zip.namelist() if self._zip else (str(p.relative_to(self.path)) for p in self.path.rglob("*"))
        files = sorted(file for file in map(PurePosixPath, names) if not any(p.startswith(".") for p in file.parts))
        tables = [file for file in files if file.suffix.lower() == ".csv"]
        own = [table for table in tables if table.name.lower() in ("index.csv", "pairs.csv")]
        own = own or [table for table in tables if re.search(rb"(?i)\bfile\b", self._read(str(table))[:1000])]
        if len(own) > 1:
            raise UsageError(f"{self.path}: it holds several CSV files. Name the one that lists the pictures.")
        if own:
            yield from self._from_table(str(own[0]))
            return
        pictures = [file for file in files if PICTURE.fullmatch(file.name)]
        layout = max(PUBLISHED, key=lambda name: sum(bool(PUBLISHED[name].fullmatch(file.name)) for file in pictures))
        matches = {file: match for file in pictures if (match := PUBLISHED[layout].fullmatch(file.name))}
        people = {match.groupdict().get("person", file) for file, match in matches.items()}
        if len(people) < 2 or len(matches) < len(pictures) / 2:
            raise UsageError(f'{self.path}: not a published layout. List its pictures in a CSV with a "file" column.')
        self.name, self.unplaced = layout, [str(file) for file in pictures if file not in matches]
        # A set that is published both raw and aligned holds each photo twice.
        for name, file in {file.name.split(".jpg")[0]: file for file in matches}.items():
            facts = matches[file].groupdict()
            age, gender = (
                float(facts["age"]) if "age" in facts else None,
                PUBLISHED_GENDERS.get(facts.get("gender", "").upper()),
            )
            yield Photo(str(file), facts.get("person", ""), age, name=name, gender=gender)

    def _once_each(self, listed: list[Photo]) -> list[Photo]:
        """A picture that is there twice, under any names, could otherwise be both trained and validated on."""
        sizes = {photo.file: self._size(photo.file) for photo in listed}
        counts = Counter(sizes.values())
        copies: dict[object, list[Photo]] = defaultdict(list)
        for photo in listed:
            size = sizes[photo.file]
            copies[(size, self._checksum(photo.file)) if size and counts[size] > 1 else photo.file].append(photo)
        photos = []
        for same in copies.values():
            if len(splits := {photo.split for photo in same} - {""}) > 1:
                raise UsageError(f"{self.path}: the picture {same[0].name} is in two splits. Keep it to one.")
            photos.append(replace(max(same, key=lambda photo: bool(photo.person)), split="".join(splits)))
        return photos

    def _size(self, file: str) -> int:
        try:
            return self._zip.getinfo(file).file_size if self._zip else (self._folder / file).stat().st_size
        except (OSError, KeyError):
            return 0

    def _checksum(self, file: str) -> int:
        return self._zip.getinfo(file).CRC if self._zip else zlib.crc32(self._read(file))

    def _from_table(self, file: str) -> Iterator[Photo]:
        table, pairs = PurePosixPath(file), PurePosixPath(file).name.lower() == "pairs.csv"
        label = str(self.path / file if self._zip else self._folder / file)
        for row in read_table(self._read(file), label, COLUMNS, ("a", "b", "same") if pairs else ("file",))[1]:
            try:
                for photo in _photos_of(row, ("a", "b") if pairs else ("file",)):
                    yield replace(photo, file=str(table.parent / photo.file), name=photo.file)
            except InputError as error:
                raise UsageError(f"{label}, line {row.line}: {error}") from None

    def _in_splits(self, photos: list[Photo]) -> list[Photo]:
        """A split that is given stands. The others follow from a hash of the person, so adding photos moves nobody."""
        photos = [replace(photo, person=_plain(photo.person)) for photo in photos]
        given: dict[str, str] = {}
        for photo in photos:
            if photo.person and photo.split and given.setdefault(photo.person, photo.split) != photo.split:
                raise UsageError(f'{self.path}: "{photo.person}" is in two splits. Keep each person to one.')
        has_val = any(photo.split == "val" for photo in photos)

        def split_of(photo: Photo) -> str:
            who = photo.person or photo.name
            draw = int.from_bytes(hashlib.sha256(who.encode(errors="replace")).digest()[:4]) / 2**32
            tested = is_held_out(photo.person) if self.name == "fgnet" else draw > 1 - HELD_OUT
            split = given.get(photo.person, photo.split) or ("test" if tested else "train")
            return "val" if split == "train" and draw < HELD_OUT and not has_val else split

        return [replace(photo, split=split_of(photo)) for photo in photos]


def is_held_out(person: str) -> bool:
    """Whether a person of FG-NET is one of the two in five that no model is trained on. Its people are numbered
    alike in every copy."""
    return not person.isdecimal() or int(person) % 5 >= 3


def _photos_of(row: Row, columns: tuple[str, ...]) -> Iterator[Photo]:
    cells = row.filled((*COLUMNS, *columns, "same"))
    if cells["split"] and cells["split"].lower() not in SPLITS:
        raise InputError(f'split "{cells["split"]}" is not train, val or test.')
    if cells["age"] and not re.fullmatch(r"(1[01]\d|\d\d?)([.,]\d+)?", cells["age"]):
        raise InputError(f'age "{cells["age"]}" is not a number of years.')
    for column in columns:
        if not cells[column]:
            raise InputError(f'"{column}" is empty.')
        yield Photo(
            cells[column].replace("\\", "/"),
            cells[columns[0]] if len(columns) > 1 and cells["same"] == "1" else cells["person"],
            float(cells["age"].replace(",", ".")) if cells["age"] else None,
            SPLITS.get(cells["split"].lower(), ""),
            gender=GENDER_WORDS.get(cells["gender"].lower()),
        )


def _plain(person: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", person).replace("_", " ").casefold().split())
