"""Ties a gallery to one pack, and keeps its templates and calibration in step with that pack's weights."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from stillyou.arrays import Floats, Pixels
from stillyou.engines.packs import Pack, default_pack, open_pack
from stillyou.errors import StillyouError, UsageError
from stillyou.faces import photos
from stillyou.faces.picture import RgbPicture
from stillyou.gallery.ageing import Ageing
from stillyou.gallery.calibration import Calibration, Restoring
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


def unreadable_photos(gallery: Gallery) -> list[tuple[str, int]]:
    """The case and the number of each photo in which the present weights find no face."""
    rows = gallery.execute(
        "SELECT ref, photos.id FROM photos JOIN cases ON cases.id = case_id "
        "WHERE photos.id NOT IN (SELECT photo_id FROM templates) ORDER BY photos.id"
    )
    return [(ref, number) for ref, number in rows]


def reindex(
    gallery: Gallery, models: "FaceModels", progress: Callable[[list[int]], Iterable[int]] = iter, *, whole: bool = True
) -> int:
    """Make every photo's own template again from the stored photos, at once. Gives their number. A photo in
    which no face is found undoes it all if `whole`, and else stays without a template."""
    made: dict[int, Floats | None] = {}
    while True:
        # The slow part holds no lock, so photos may come meanwhile: go round until none has.
        for photo_id in progress([n for n in _photo_ids(gallery) if n not in made]):
            row = gallery.execute(
                "SELECT ref, png FROM photos JOIN cases ON cases.id = case_id WHERE photos.id = ?", photo_id
            ).fetchone()
            if row is None:
                continue
            chip = chip_of(models, photos.decode(row["png"]))
            made[photo_id] = None if chip is None else models.embed([chip])[0]
            if whole and made[photo_id] is None:
                raise StillyouError(
                    f"case {row['ref']}: the pack {models.pack.name} finds no face in photo {photo_id}, so nothing was "
                    f"changed. Remove the photo with `stillyou cases drop-photo REF {photo_id}`, or keep the old pack."
                )
        with gallery.transaction():
            current = _photo_ids(gallery)
            if made.keys() >= set(current):
                gallery.execute("DELETE FROM templates")
                gallery.execute("UPDATE photos SET estimated_age = NULL")
                for photo_id in current:
                    if (embedding := made[photo_id]) is not None:
                        add_template(gallery, photo_id, models.pack.weights, embedding)
                _remember(gallery, models.pack)
                gallery.revise()
                gallery.audit("reindex", pack=models.pack.name, weights=models.pack.weights, photos=len(current))
                return len(current)


def chip_of(models: "FaceModels", stored: Pixels) -> Pixels | None:
    """The chip of a stored photo, whose face is in its middle. Enrolment and reindexing agree by sharing this."""
    picture = RgbPicture(stored)
    found = models.central_chip(picture)
    middle = picture.size[0] / 2, picture.size[1] / 2
    if found is None or (found[0].box[:2] > middle).any() or (found[0].box[2:] < middle).any():
        return None
    return found[1]


def add_template(gallery: Gallery, photo_id: int, weights: str, embedding: Floats, group: int | None = None) -> None:
    gallery.execute(
        "INSERT INTO templates (photo_id, weights, embedding, age_group) VALUES (?, ?, ?, ?)",
        *(photo_id, weights, embedding.astype("<f4").tobytes(), group),
    )


def calibration_if_any(gallery: Gallery | None, pack: Pack) -> Calibration | None:
    """The site's own calibration for these weights, else the pack's."""
    return calibration_from(site_calibration(gallery, pack) if gallery else None, pack)


def site_calibration(gallery: Gallery, pack: Pack) -> bytes | None:
    return gallery.value("SELECT content FROM calibrations WHERE weights = ?", pack.weights)


def calibration_from(site: bytes | None, pack: Pack) -> Calibration | None:
    return _for_pack(Calibration.from_bytes(site), pack) if site else pack_calibration(pack)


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
    return _for_pack(calibration, pack) if calibration.weights == pack.weights else None


def pack_ageing(pack: Pack) -> Ageing | None:
    """Generated faces count only if this very progression model was measured."""
    if pack.ageing is None:
        return None
    try:
        ageing = Ageing.from_bytes(pack.ageing.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{pack.ageing}: the pack's ageing cannot be read ({error}).") from None
    if ageing.weights != pack.weights:
        return None
    return ageing if ageing.generator == pack.progression.key else replace(ageing, generator="", generated=0.0)


def calibration_of(gallery: Gallery | None, pack: Pack) -> Calibration:
    if calibration := calibration_if_any(gallery, pack):
        return calibration
    raise UsageError(
        f"the pack {pack.name} has no calibration, so no false-alert rate can be kept. "
        "Run `stillyou calibrate DIR` on a folder of strangers first."
    )


def set_calibration(gallery: Gallery, pack: Pack, calibration: Calibration | None) -> None:
    """None removes the site's calibration for this pack, with those for its earlier weights."""
    with gallery.transaction():
        everything = calibration is None and gallery.setting("pack") in (None, pack.name)
        gallery.execute("DELETE FROM calibrations WHERE weights = ? OR ?", pack.weights, everything)
        if calibration:
            gallery.execute("INSERT INTO calibrations VALUES (?, ?)", pack.weights, calibration.to_bytes())
        gallery.audit("calibrate", weights=pack.weights, people=calibration.people if calibration else 0)


def _for_pack(calibration: Calibration, pack: Pack) -> Calibration:
    """With the pack's ageing. Restored faces count only if these very models were measured."""
    restoring = calibration.restoring if calibration.restoring.restorer == pack.restorer else Restoring()
    return replace(calibration, restoring=restoring, ageing=pack_ageing(pack))


def _remember(gallery: Gallery, pack: Pack) -> None:
    gallery.set("pack", pack.name)
    gallery.set("pack_location", pack.location)


def _photo_ids(gallery: Gallery) -> list[int]:
    return [row[0] for row in gallery.execute("SELECT id FROM photos")]
