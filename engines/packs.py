"""Finds a pack's files: in this package, on the hub, or in a folder."""

import errno
import hashlib
from collections.abc import Callable, Container
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import msgspec
from filelock import FileLock

from stillyou.engines.manifest import KINDS, MANIFEST, OPENCV, SIZES, Manifest, ModelSpec
from stillyou.errors import UsageError
from stillyou.files import cache_folder, sha256, write_whole

BUILTIN = "builtin"
BUILTIN_FOLDER = Path(str(resources.files("stillyou.engines") / BUILTIN))
AGEING = "ageing.npz"  # known by its name, so that a folder without a manifest can have one
GRAPH_VERSION = 1  # raise it when `graph.prepare` writes something else
HUB_REPOSITORIES = {
    OPENCV.detector: "opencv/face_detection_yunet",
    OPENCV.recogniser: "opencv/face_recognition_sface",
}


class HubUnreachable(UsageError):
    pass


@dataclass(frozen=True)
class Model:
    path: Path
    spec: ModelSpec

    @property
    def key(self) -> str:
        """Changes whenever the network's results could."""
        spec = self.spec
        facts = (spec.sha256, spec.kind, spec.channels, spec.mean, spec.std, spec.size)
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]

    @property
    def quantised(self) -> Path:
        """The prepared file in INT8. It exists only if the user has asked for it, with `stillyou build`."""
        return cache_folder() / "models" / f"{self.key}-{GRAPH_VERSION}-int8.onnx"

    def prepared(self) -> Path:
        """The file that back ends load, made on first use."""
        target = cache_folder() / "models" / f"{self.key}-{GRAPH_VERSION}.onnx"
        if not target.exists():
            from stillyou.engines import graph

            with FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    write_whole(target, graph.prepare(self.path, self.spec))
        return target


@dataclass(frozen=True)
class Pack:
    name: str
    location: str  # what `open_pack` takes to find it again
    detector: Model
    recogniser: Model
    occlusion: Model
    inpainter: Model
    age: Model
    progression: Model
    calibration: Path | None
    ageing: Path | None

    @property
    def models(self) -> dict[str, Model]:
        return {role: getattr(self, role) for role in KINDS}

    @property
    def weights(self) -> str:
        """The hash that templates and calibrations carry. The detector counts: its landmarks align the face."""
        return f"{self.detector.key}-{self.recogniser.key}"

    @property
    def restorer(self) -> str:
        """The hash of what makes a restored face. A calibration's trust in such faces holds for it alone."""
        return f"{self.occlusion.key}-{self.inpainter.key}"


def default_pack(notice: Callable[[str], None]) -> Pack:
    try:
        return open_pack(OPENCV.name)
    except HubUnreachable:
        notice(
            "the model hub cannot be reached, so the builtin pack is used. At the same false-alert rate it finds far "
            "fewer people than the opencv pack (docs/measurements.md). To move a gallery over, run "
            "`stillyou cases reindex --pack opencv`, or give --pack a folder with that pack's files."
        )
        return open_pack(BUILTIN)


def open_pack(location: str) -> Pack:
    """`builtin`, `opencv`, or the path of a folder."""
    if location == BUILTIN:
        return _assemble(_read_manifest(BUILTIN_FOLDER), BUILTIN_FOLDER, location)
    if location == OPENCV.name:
        return _assemble(OPENCV, _download_opencv(), location)
    folder = Path(location).expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"{location}: no such pack. Give --pack opencv, builtin, or a folder of models.")
    if (folder / MANIFEST).exists():
        return _assemble(_read_manifest(folder), folder, str(folder))

    hashes = {sha256(path): path.name for path in sorted(folder.glob("*.onnx"))}
    if all(spec.sha256 in hashes for spec in HUB_REPOSITORIES):
        detector, recogniser = (msgspec.structs.replace(spec, file=hashes[spec.sha256]) for spec in HUB_REPOSITORIES)
        return _assemble(Manifest(OPENCV.name, detector, recogniser), folder, str(folder))

    from stillyou.engines import insightface

    return _assemble(insightface.describe(folder, hashes), folder, str(folder))


def _assemble(manifest: Manifest, folder: Path, location: str) -> Pack:
    models = {role: Model(folder / spec.file, spec) for role, spec in manifest.specs.items()}
    if len(models) < len(KINDS):
        own = _read_manifest(BUILTIN_FOLDER, unneeded=models).specs
        models = {role: Model(BUILTIN_FOLDER / spec.file, spec) for role, spec in own.items()} | models
    calibration = folder / manifest.calibration if manifest.calibration else None
    ageing = folder / AGEING if (folder / AGEING).is_file() else None
    if (manifest.detector.sha256, manifest.recogniser.sha256) == tuple(spec.sha256 for spec in HUB_REPOSITORIES):
        calibration = calibration or BUILTIN_FOLDER.parent / "opencv-calibration.npz"
        ageing = ageing or BUILTIN_FOLDER.parent / f"opencv-{AGEING}"
    return Pack(manifest.name, location, calibration=calibration, ageing=ageing, **models)


def _read_manifest(folder: Path, unneeded: Container[str] = ()) -> Manifest:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_text("utf-8-sig"), type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{folder / MANIFEST}: {error}. See docs/packs.md for the format.") from None
    for role, spec in manifest.specs.items():
        if spec.kind not in KINDS[role]:
            raise UsageError(f'{folder / MANIFEST}: "kind" is {" or ".join(KINDS[role])} for "{role}".')
        if spec.size != SIZES.get(role, spec.size):
            raise UsageError(f'{folder / MANIFEST}: "size" is {list(SIZES[role])} for "{role}".')
        if role not in unneeded and not _intact(folder, spec):
            raise UsageError(f"{folder / spec.file}: missing, or not the file that {MANIFEST} lists. Copy it again.")
    return manifest


def _intact(folder: Path, spec: ModelSpec) -> bool:
    return (folder / spec.file).is_file() and sha256(folder / spec.file) == spec.sha256


def _download_opencv() -> Path:
    folder = cache_folder() / "packs" / OPENCV.name
    for spec, repository in HUB_REPOSITORIES.items():
        if _intact(folder, spec):
            continue
        from huggingface_hub import hf_hub_download

        way_out = f"Put {OPENCV.detector.file} and {OPENCV.recogniser.file} in a folder and give --pack DIR."
        way_out += " Or take --pack builtin."
        (folder / spec.file).unlink(missing_ok=True)
        try:
            hf_hub_download(repository, spec.file, local_dir=folder, token=False)
        except Exception as error:  # the client lets its HTTP library's own errors through
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
                raise
            reason = type(error.__cause__ or error).__name__
            raise HubUnreachable(
                f"{repository}: the model hub cannot be reached or refused ({reason}). {way_out}"
            ) from error
        if not _intact(folder, spec):
            (folder / spec.file).unlink()
            raise UsageError(f"{repository}: the hub sent a file with the wrong SHA-256. {way_out}")
    return folder
