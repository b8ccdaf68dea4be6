"""Everything the gallery holds about a case, to hand on. Templates stay behind."""

import hashlib
import io
import zipfile

import msgspec

from stillyou.gallery import cases, sightings
from stillyou.gallery.cases import Case
from stillyou.gallery.database import Gallery

PHOTO_KEYS = "id", "taken", "added_at", "estimated_age"


def describe(gallery: Gallery, case: Case) -> dict[str, object]:
    return case.summary() | {
        "photos": [{key: vars(photo)[key] for key in PHOTO_KEYS} for photo in cases.photos(gallery, case)],
        "sightings": sightings.of_case(gallery, case.ref),
    }


def pack_up(gallery: Gallery, case: Case) -> bytes:
    """A zip file, with a list of hashes that `sha256sum --check` reads."""
    log = gallery.execute("SELECT at, actor, action, detail FROM audit WHERE case_ref = ? ORDER BY id", case.ref)
    audit = [{**row, "detail": msgspec.json.decode(row["detail"])} for row in log]
    files = {"case.json": msgspec.json.format(msgspec.json.encode(describe(gallery, case) | {"audit": audit}))}
    files |= {f"photos/{photo.id}.png": photo.png for photo in cases.photos(gallery, case)}
    for sighting in sightings.of_case(gallery, case.ref):
        evidence = sightings.evidence_of(gallery, sighting)
        files |= {f"sightings/{sighting.id}/face-{n}.jpg": face for n, face in enumerate(evidence.faces, 1)}
        if evidence.scene:
            files[f"sightings/{sighting.id}/scene.jpg"] = evidence.scene
        if evidence.restored:
            files[f"sightings/{sighting.id}/restored-generated.jpg"] = evidence.restored
    files["SHA256SUMS"] = "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items()
    ).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
