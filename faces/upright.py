"""A scan may lie on its side or its head. Detectors half find such a face, with useless landmarks."""

from collections.abc import Sequence

from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels, FoundFaces
from stillyou.faces.picture import Picture, RgbPicture


def smallest_face_px(picture: Picture) -> int:
    """Keeps the network's input to about 1280 px."""
    return max(16, max(picture.size) // 80)


def turns_to_upright(models: FaceModels, picture: Picture, faces: Sequence[Face]) -> int:
    """Quarter turns. `faces` are those of the picture as it is."""
    certain = models.detector.certain

    def best(found: Sequence[Face]) -> float:
        return max((face.score for face in found), default=0.0)

    if best(faces) >= certain + (1 - certain) * 0.55:
        return 0
    trials = (models.find(picture.turned(turns), smallest_face_px(picture)) for turns in (1, 2, 3))
    scores = [best(found.sure + found.faint) for found in trials]
    better = max(scores) > max(best(faces) + 0.015, certain + (1 - certain) / 3)
    return scores.index(max(scores)) + 1 if better else 0


def find_upright(models: FaceModels, picture: RgbPicture, min_face_px: int) -> tuple[RgbPicture, FoundFaces]:
    found = models.find(picture, min_face_px)
    if turns := turns_to_upright(models, picture, found.sure + found.faint):
        picture = picture.turned(turns)
        found = models.find(picture, min_face_px)
    return picture, found
