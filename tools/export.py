"""`stillyou export`."""

import shutil
import tempfile
from collections.abc import Callable, Set
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
import numpy as np
import typer

from stillyou.engines.backends import Backend
from stillyou.engines.manifest import MANIFEST, MATCHING, OPENCV, Manifest
from stillyou.engines.packs import AGEING, BUILTIN, BUILTIN_FOLDER, Pack, open_pack
from stillyou.errors import InputError, UsageError
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import Picture
from stillyou.files import is_taken
from stillyou.gallery import binding, fitting, restoring, strangers
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import FALSE_ALERT_RATE
from stillyou.tools import output
from stillyou.tools.evaluate import Protocol, figures_of
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json
from stillyou.tools.startup import ready_models, require_trainer

if TYPE_CHECKING:
    from stillyou.trainer.run import Run

T = TypeVar("T")
CALIBRATION = "calibration.npz"
PROTOCOLS = {
    "detector": [Protocol.DETECTION],
    "recogniser": [Protocol.LFW, Protocol.CACD_VS, Protocol.MFR2, Protocol.FOUND],
    "occlusion": [Protocol.OCCLUSION],
    "inpainter": [Protocol.INPAINTING],
    "age": [Protocol.AGE],
    "progression": [Protocol.PROGRESSION],
}
TEST_SETS = {
    "detector": ["portraits", "mfr2", "scenes"],
    "recogniser": ["lfw", "cacd-vs", "mfr2"],
    "occlusion": ["portraits", "mfr2"],
    "inpainter": ["utkface", "fgnet"],
    "age": ["utkface", "fgnet"],
    "progression": ["utkface", "cacd-vs"],
}


def export(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="One run for each model to replace.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="The pack's folder.", show_default="pack, in the last run"),
    ] = None,
    pack: Annotated[
        str | None,
        typer.Option(metavar="NAME|DIR", help="Gives the models that no run does.", show_default="--out, else builtin"),
    ] = None,
    people: Annotated[
        int, typer.Option(metavar="N", min=fitting.MIN_PEOPLE, help="Calibrate on up to this many strangers.")
    ] = 8000,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="The test data, for the cards' figures."),
    ] = None,
    home: Home = DEFAULT_HOME,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Make a calibrated pack of trained models, with their model cards."""
    require_trainer()
    from stillyou.trainer import cards
    from stillyou.trainer.export import export as write_onnx
    from stillyou.trainer.run import Run

    runs: dict[str, Run] = {run.config.model: run for run in map(Run.open, folders)}
    if len(runs) < len(folders):
        raise UsageError("two of the runs are of the same model. Give one of each at most.")
    out = (out or folders[-1] / "pack").resolve()
    _check_target(out)
    pack = pack or (str(out) if (out / MANIFEST).exists() else BUILTIN)
    states = {role: run.trained() for role, run in runs.items()}
    for role, run in runs.items():
        if states[role].progress < 1:
            output.notice(f"{run.folder} is {states[role].progress:.0%} done. A run gains much at its end.")
        if data:
            _check_data(data, run)
    source = _source(pack, runs.keys(), out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".stillyou-") as scratch:
        draft, specs = Path(scratch), {}
        for role in PROTOCOLS:
            if role in runs:
                output.say(f"Exporting the {role} model.")
                specs[role] = write_onnx(runs[role], states[role], draft).spec
                continue
            kept = source.models[role]
            if role not in MATCHING and kept.path.parent == BUILTIN_FOLDER != out:
                continue  # every pack has these, and so follows their upgrades
            output.say(f"Taking the {role} model from {pack}.")
            specs[role] = msgspec.structs.replace(kept.spec, file=f"{role}.onnx")
            shutil.copyfile(kept.path, draft / specs[role].file)
            if (card := kept.path.with_suffix(".md")).exists():
                shutil.copyfile(card, draft / f"{role}.md")
        if source.ageing and not runs.keys() & MATCHING:
            shutil.copyfile(source.ageing, draft / AGEING)
        name = f"{folders[-1].resolve().name}-pack" if out.name == "pack" else out.name
        manifest = Manifest(name, calibration=CALIBRATION, **specs)
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")

        with ready_models(open_pack(scratch), backend) as models:
            lead = runs.get("recogniser") or runs.get("detector") or next(iter(runs.values()))
            known = None if runs.keys() & MATCHING else binding.pack_calibration(source)
            calibration = _calibrated(models, lead, people, known)
            (draft / CALIBRATION).write_bytes(calibration.to_bytes())
            for role, run in runs.items():
                teachers = Path(run.config.teachers)
                figures = [
                    figure
                    for protocol in PROTOCOLS[role]
                    if data
                    for figure in figures_of(protocol, models, data, lambda: calibration, FALSE_ALERT_RATE, teachers)
                ]
                (draft / f"{role}.md").write_text(cards.card(run, states[role], figures), "utf-8")
        out.mkdir(exist_ok=True)
        for role in PROTOCOLS:
            (out / f"{role}.md").unlink(missing_ok=True)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
            file.replace(out / file.name)
    made = open_pack(str(out))
    if binding.pack_ageing(made) is None:
        output.notice("the pack has no ageing for these weights. Fit one with `stillyou calibrate DIR --ages SET`.")
    _announce(made, calibration, json)


def _check_target(out: Path) -> None:
    if out.name == OPENCV.name:
        raise UsageError(f"{out}: a pack takes its folder's name, and this one is taken. Give another --out.")
    if is_taken(out, MANIFEST):
        raise UsageError(f"{out}: not empty, and not a pack. Give another --out.")


def _check_data(data: Path, run: "Run") -> None:
    """Fail now, and not after the calibration."""
    from stillyou.trainer import datasets, teachers

    for name in TEST_SETS[run.config.model]:
        datasets.Dataset(data, name)
    if run.config.model == "detector":
        datasets.clips(data)
        teachers.yunet(Path(run.config.teachers))


def _source(pack: str, replaced: Set[str], out: Path) -> Pack:
    """A damaged pack in `out` is no obstacle if all that it must have is replaced."""
    try:
        return open_pack(pack)
    except UsageError as error:
        if pack != str(out) or not replaced >= MATCHING:
            raise
        output.notice(f"nothing is kept of the pack that is there. {error}")
        return open_pack(BUILTIN)


def _calibrated(models: FaceModels, run: "Run", count: int, calibration: Calibration | None) -> Calibration:
    """Adds what a calibration of the same detector and recogniser lacks."""
    pack = models.pack
    if calibration is None:
        try:
            calibration = fitting.fit(_staged(strangers.stage, models, run, count, ("val", "train")), pack.weights)
        except InputError as error:
            raise InputError(f'{run.folder}: it cannot be calibrated on its "strangers": {error}') from None
    if calibration.restoring.restorer == pack.restorer:
        return calibration
    covered = _staged(strangers.stage_covered, models, run, min(count, restoring.ENOUGH_PEOPLE), ("val",))
    if len(covered) < restoring.MIN_PEOPLE:
        output.notice(
            f"restored faces will not count towards a match: that takes {restoring.MIN_PEOPLE} held-out strangers "
            f"whose cover is found, and there are {len(covered)}."
        )
    return restoring.weighed(calibration, covered, pack.restorer)


def _staged(
    stage: Callable[[FaceModels, Picture, np.random.Generator], T | None],
    models: FaceModels,
    run: "Run",
    count: int,
    splits: tuple[str, ...],
) -> list[T]:
    """One photo of each person, those held out from training first."""
    from stillyou.trainer.layouts import PhotoSet

    sets = [PhotoSet(Path(path)) for path in run.config.strangers or run.config.faces]
    chosen = {(s.name, p.person or p.file): (s, p) for s in sets for p in s.photos if p.split in splits}
    listed = list(chosen.values())
    shuffled = [listed[index] for index in np.random.default_rng(0).permutation(len(listed))]
    shuffled.sort(key=lambda item: item[1].split != "val")
    people = []
    for number, (photos, photo) in enumerate(output.tracked(shuffled[:count], "Calibrating")):
        try:
            people.append(stage(models, photos.picture(photo), np.random.default_rng(number)))
        except InputError as error:
            output.notice(str(error))
    return [person for person in people if person]


def _announce(pack: Pack, calibration: Calibration, json: bool) -> None:
    if json:
        facts = {"pack": pack.name, "location": pack.location, "weights": pack.weights, "people": calibration.people}
        output.json_line(facts)
    else:
        output.result(f"The pack is calibrated on {calibration.people:,} people. Use it with --pack {pack.location}")
