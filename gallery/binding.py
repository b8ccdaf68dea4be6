"""Ties a gallery to one pack, and keeps its templates and calibration in step with that pack's weights."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from stillyou.arrays import Floats, Pixels
from stillyou.engines.packs import Pack, default_pack, open_pack
from stillyou.errors import StillyouError, UsageError
from stillyou.faces import photos
from stillyou.faces.picture import RgbPicture
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import Gallery

if TYPE_CHECKING:
    from stillyou.faces.models import FaceModels


def pack_for(gallery: Gallery, asked: str | None, notice: Callable[[str], None]) -> Pack:
    """The pack that was asked for, else the gallery's own, else the default."""
    location = asked or gallery.setting("pack_location")
    return open_pack(location) if location else default_pack(notice)


def claim(gallery: Gallery, pack: Pack) -> None:
    """Make the pack the gallery's, unless the gallery has photos and another pack."""
    own = gallery.setting("pack")
    if own not in (None, pack.name) and gallery.value("SELECT 1 FROM photos"):
        raise UsageError(
            f"{gallery.home}: this gallery belongs to the pack {own}, not {pack.name}. To move it over, run "
            "`stillyou cases reindex` with the same --pack."
        )
    _remember(gallery, pack)


def stale_photos(gallery: Gallery, pack: Pack) -> int:
    return gallery.value(
        "SELECT count(*) FROM photos WHERE id NOT IN (SELECT photo_id FROM templates WHERE weights = ?)", pack.weights
    )


def reindex(gallery: Gallery, models: "FaceModels", progress: Callable[[list[int]], Iterable[int]] = iter) -> int:
    """Make every template again from the stored photos, all or none. Gives their number."""
    made: dict[int, Floats] = {}
    while True:
        # The slow part holds no lock, so photos may come meanwhile: go round until none has.
        for photo_id in progress([n for n in _photo_ids(gallery) if n not in made]):
            row = gallery.execute(
                "SELECT ref, png FROM photos JOIN cases ON cases.id = case_id WHERE photos.id = ?", photo_id
            ).fetchone()
            if row is None:
                continue
            if (embedding := template_of(models, photos.decode(row["png"]))) is None:
                raise StillyouError(
                    f"case {row['ref']}: the pack {models.pack.name} finds no face in photo {photo_id}, so nothing was "
                    f"changed. Remove the photo with `stillyou cases drop-photo REF {photo_id}`, or keep the old pack."
                )
            made[photo_id] = embedding
        with gallery.transaction():
            current = _photo_ids(gallery)
            if made.keys() >= set(current):
                gallery.execute("DELETE FROM templates")
                for photo_id in current:
                    add_template(gallery, photo_id, models.pack, made[photo_id])
                _remember(gallery, models.pack)
                gallery.revise()
                gallery.audit("reindex", pack=models.pack.name, weights=models.pack.weights, photos=len(current))
                return len(current)


def template_of(models: "FaceModels", stored: Pixels) -> Floats | None:
    """The embedding of a stored photo, whose face is in its middle. Enrolment and reindexing agree by sharing this."""
    picture = RgbPicture(stored)
    found = models.central_chip(picture)
    middle = picture.size[0] / 2, picture.size[1] / 2
    if found is None or (found[0].box[:2] > middle).any() or (found[0].box[2:] < middle).any():
        return None
    return models.embed([found[1]])[0]


def add_template(gallery: Gallery, photo_id: int, pack: Pack, embedding: Floats) -> None:
    gallery.execute(
        "INSERT INTO templates (photo_id, weights, embedding) VALUES (?, ?, ?)",
        *(photo_id, pack.weights, embedding.astype("<f4").tobytes()),
    )


def calibration_if_any(gallery: Gallery | None, pack: Pack) -> Calibration | None:
    """The site's own calibration for these weights, else the pack's."""
    content = gallery and gallery.value("SELECT content FROM calibrations WHERE weights = ?", pack.weights)
    return Calibration.from_bytes(content) if content else pack_calibration(pack)


def calibration_outdated(gallery: Gallery, pack: Pack) -> bool:
    """Whether the site was calibrated, but only for other weights. Its strangers were not kept, so it cannot follow."""
    return gallery.value("SELECT max(weights = ?) FROM calibrations", pack.weights) == 0


def pack_calibration(pack: Pack) -> Calibration | None:
    if pack.calibration is None:
        return None
    try:
        calibration = Calibration.from_bytes(pack.calibration.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{pack.calibration}: the pack's calibration cannot be read ({error}).") from None
    return calibration if calibration.weights == pack.weights else None


def calibration_of(gallery: Gallery | None, pack: Pack) -> Calibration:
    if calibration := calibration_if_any(gallery, pack):
        return calibration
    raise UsageError(
        f"the pack {pack.name} has no calibration, so no false-alert rate can be kept. "
        "Run `stillyou calibrate DIR` on a folder of strangers first."
    )


def set_calibration(gallery: Gallery, pack: Pack, calibration: Calibration | None) -> None:
    """None removes the site's calibration for these weights or, if it has none for them, its outdated ones."""
    with gallery.transaction():
        everything = calibration is None and calibration_outdated(gallery, pack)
        gallery.execute("DELETE FROM calibrations WHERE weights = ? OR ?", pack.weights, everything)
        if calibration:
            gallery.execute("INSERT INTO calibrations VALUES (?, ?)", pack.weights, calibration.to_bytes())
        gallery.audit("calibrate", weights=pack.weights, people=calibration.people if calibration else 0)


def _remember(gallery: Gallery, pack: Pack) -> None:
    gallery.set("pack", pack.name)
    gallery.set("pack_location", pack.location)


def _photo_ids(gallery: Gallery) -> list[int]:
    return [row[0] for row in gallery.execute("SELECT id FROM photos")]
