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
    trials = {turns: models.find(picture.turned(turns), smallest_face_px(picture)) for turns in (1, 2, 3)}
    turns, found = max(((n, each.sure + each.faint) for n, each in trials.items()), key=lambda trial: best(trial[1]))
    if best(found) <= max(best(faces) + 0.015, certain + (1 - certain) / 3):
        return 0
    # Someone who lies down must not turn the picture at the cost of those who stand.
    clear = [face for face in faces if face.score >= certain]
    gain = sum(_is_clearer(face, picture.size, turns, found) for face in clear)
    return turns if 2 * gain >= len(clear) else 0


def _is_clearer(face: Face, size: tuple[int, int], turns: int, turned: Sequence[Face]) -> bool:
    (x, y), (width, height) = face.centre, size
    for _ in range(turns):
        x, y, width, height = y, width - x, height, width
    return any(other.score > face.score and abs(other.centre - (x, y)).max() < face.width for other in turned)


def find_upright(models: FaceModels, picture: RgbPicture, min_face_px: int) -> tuple[RgbPicture, FoundFaces]:
    found = models.find(picture, min_face_px)
    if turns := turns_to_upright(models, picture, found.sure + found.faint):
        picture = picture.turned(turns)
        found = models.find(picture, min_face_px)
    return picture, found
