"""Who is in the benchmark's footage, and when."""

from pathlib import Path

from stillyou.arrays import Pixels
from stillyou.errors import InputError
from stillyou.faces import photos
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import Picture, RgbPicture
from stillyou.tools.benchmarks.false_alerts import second_photos
from stillyou.tools.benchmarks.footage import Walk, figure
from stillyou.trainer.datasets import Dataset, clip_frames

# Each person is enrolled from one clip and filmed in another.
CLIPS = {"a": ("again", "student"), "b": ("milk", "thanks"), "d": ("eat", "night")}
CROWD = 30
SCRIPT_S = 120
ROUND_S = 36


class Cast:
    """Three people from the clips, and a crowd from LFW. Nobody is filmed in the picture they are enrolled from."""

    def __init__(self, data: Path, models: FaceModels) -> None:
        self._models = models
        self.photos: dict[str, Pixels] = {}
        self._shots: dict[str, tuple[list[RgbPicture], Face]] = {}
        for case, names in CLIPS.items():
            enrolled, filmed = (clip_frames(data / "clips" / f"person-{case}-{name}.mkv") for name in names)
            self._add(case, RgbPicture(enrolled[0]), [RgbPicture(frame) for frame in filmed])
        lfw = Dataset(data, "lfw")
        for number, (enrolled_from, filmed_in) in enumerate(list(second_photos(lfw).items())[:CROWD]):
            self._add(f"crowd-{number:02}", lfw.picture(enrolled_from), [lfw.picture(filmed_in)])
        portraits = Dataset(data, "portraits")
        stranger = portraits.picture(portraits.files()[0])
        self._shots["stranger"] = [stranger], self._face(stranger)

    def write_roster(self, folder: Path) -> Path:
        for case, pixels in self.photos.items():
            (folder / f"{case}.png").write_bytes(photos.encode(pixels, lossless=True))
        (folder / "cases.csv").write_text("case,photo\n" + "".join(f"{case},{case}.png\n" for case in self.photos))
        return folder / "cases.csv"

    def poses(self, case: str, face_px: float = 64, surroundings: float = 3.5) -> list[Pixels]:
        pictures, face = self._shots[case]
        return [figure(picture, face, face_px, surroundings) for picture in pictures]

    def script(self) -> dict[str, list[Walk]]:
        """Two minutes, with a face in view for a third of them."""
        crowd = []
        for number in range(CROWD):
            case, (row, column) = f"crowd-{number:02}", divmod(number, 10)
            x, y, stride = 0.14 + 0.08 * column, 0.2 + 0.3 * row, 0.1 * (-1) ** row
            crowd.append(Walk(case, self.poses(case, 48 + 8 * row, 1.3), 82, 88, (x, y), (x + stride, y + 0.05)))
        return {
            "walking": [Walk(case, self.poses(case), 5 + 12 * n, 9 + 12 * n) for n, case in enumerate(CLIPS)],
            "a face 32 px wide": [Walk("a", self.poses("a", 32), 41, 45, (0.7, 0.2), (0.4, 0.25))],
            "passing in one second": [Walk("b", self.poses("b"), 53.3, 54.3, (0.95, 0.5), (0.35, 0.5))],
            "standing still": [Walk("d", self.poses("d")[:1], 62, 72, (0.3, 0.6), (0.3, 0.6))],
            "in a crowd of 30": crowd,
            "crossing": [
                Walk("a", self.poses("a"), 96, 100),
                Walk("b", self.poses("b"), 96, 100, (0.9, 0.4), (0.1, 0.5)),
            ],
            "a stranger": [Walk(None, self.poses("stranger", surroundings=1.7), 110, 113)],
        }

    def rounds(self) -> list[Walk]:
        """For live cameras, played in a loop of `ROUND_S`."""
        return [Walk(case, self.poses(case), 5 + 12 * n, 9 + 12 * n) for n, case in enumerate(CLIPS)]

    def _add(self, case: str, photo: Picture, shots: list[RgbPicture]) -> None:
        face = self._face(photo)
        self.photos[case] = figure(photo, face, face.width, 1.3)
        self._shots[case] = shots, self._face(shots[0])

    def _face(self, picture: Picture) -> Face:
        if (found := self._models.central_chip(picture)) is None:
            raise InputError(f"the pack {self._models.pack.name} finds no face in one of the benchmark's people.")
        return found[0]
