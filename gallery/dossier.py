"""Everything the gallery holds about a case, to hand on. Templates stay behind."""

import hashlib
import io
import zipfile

import msgspec

from stillyou.gallery import cases, clips, decisions, sightings
from stillyou.gallery.cases import Case
from stillyou.gallery.database import Gallery

PHOTO_KEYS = "id", "taken", "added_at", "estimated_age"


def file_name(case: Case) -> str:
    return "case-" + "".join(c if c.isalnum() else "-" for c in case.ref[:60]) + ".zip"


def describe(gallery: Gallery, case: Case) -> dict[str, object]:
    return case.summary() | {
        "photos": [{key: vars(photo)[key] for key in PHOTO_KEYS} for photo in cases.photos(gallery, case)],
        "sightings": sightings.of_case(gallery, case.ref),
    }


def pack_up(gallery: Gallery, case: Case) -> bytes:
    """A zip file, with a list of hashes that `sha256sum --check` reads."""
    log = gallery.execute("SELECT at, actor, action, detail, hash FROM audit WHERE case_ref = ? ORDER BY id", case.ref)
    found = sightings.of_case(gallery, case.ref)
    record = describe(gallery, case) | {
        "decisions": [decision for sighting in found for decision in decisions.of_sighting(gallery, sighting.id or 0)],
        "audit": [{**row, "detail": msgspec.json.decode(row["detail"])} for row in log],
    }
    files = {"case.json": msgspec.json.format(msgspec.json.encode(record))}
    files |= {f"photos/{photo.id}.png": cases.png_of(gallery, photo.id) or b"" for photo in cases.photos(gallery, case)}
    for sighting in (each for each in found if each.state not in ("rejected", "grouped")):  # those show strangers
        evidence = sightings.evidence_of(gallery, sighting)
        files |= {f"sightings/{sighting.id}/face-{n}.jpg": face for n, face in enumerate(evidence.faces, 1)}
        if evidence.scene:
            files[f"sightings/{sighting.id}/scene.jpg"] = evidence.scene
        if evidence.restored:
            files[f"sightings/{sighting.id}/restored-generated.jpg"] = evidence.restored
        if evidence.clip:
            files[f"sightings/{sighting.id}/clip.mp4"] = clips.as_mp4(evidence.clip)
    files["SHA256SUMS"] = "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items()
    ).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
