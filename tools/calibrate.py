"""`stillyou calibrate`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from stillyou.engines.backends import Backend
from stillyou.engines.packs import AGEING, Pack
from stillyou.errors import InputError, UsageError
from stillyou.faces import photos
from stillyou.faces.models import MIN_FACE_PX, FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.files import write_whole
from stillyou.gallery import ageing_fit, binding, fitting, restoring, strangers
from stillyou.gallery.database import Gallery
from stillyou.gallery.strangers import Covered, Stranger
from stillyou.stream import recordings
from stillyou.stream.analyse import Analyser
from stillyou.stream.messages import Source, View
from stillyou.stream.parcels import frames_to_analyse
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_models


def calibrate(
    folder: Annotated[
        str | None, typer.Argument(metavar="DIR", help="Photos or footage of many different strangers.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", dir_okay=False, help="Write it for a pack, not into the gallery.")
    ] = None,
    ages: Annotated[
        list[Path] | None,
        typer.Option(metavar="SET", help="Fit the pack's ageing instead, on people at several ages. May be repeated."),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the pack's own calibration.")] = False,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Learn how strangers score, for a pack of your own or for a site. Only statistics are kept."""
    if reset == (folder is not None) or (reset and (out or ages)):
        raise UsageError("give a folder of strangers, or --reset alone.")
    if out and out.suffix != ".npz":
        raise UsageError(f"{out}: a calibration's name ends in .npz.")
    chosen = any_pack(home, pack)
    if folder is not None and ages:
        raise typer.Exit(_fit_ageing(chosen, backend, home, folder, ages, out, json))
    calibration = None
    errors: list[str] = []
    if folder is not None:
        with ready_models(chosen, backend) as models:
            people, covered, errors = _gather(models, folder)
        try:
            calibration = fitting.fit(people, chosen.weights, None if out else binding.pack_calibration(chosen))
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None
        calibration = restoring.weighed(calibration, covered, chosen.restorer)
        if len(covered) < restoring.MIN_PEOPLE:
            output.notice(
                "restored faces will not count towards a match, so more covered people are missed. To measure them, "
                f"add photos of at least {2 * restoring.MIN_PEOPLE} strangers."
            )
    if out and calibration:
        write_whole(out, calibration.to_bytes())
    else:
        with Gallery(home) as gallery:
            binding.set_calibration(gallery, chosen, calibration)
    count = calibration.people if calibration else 0
    if json:
        output.json_line({"pack": chosen.name, "weights": chosen.weights, "people": count})
    elif calibration:
        output.result(
            f"The pack {chosen.name} is calibrated on {count:,} people. Cameras being watched need a restart."
        )
    else:
        output.result(f"The gallery's calibration of the pack {chosen.name} is removed.")
    raise typer.Exit(1 if errors else 0)


def _fit_ageing(
    pack: Pack, backend: Backend, home: Path, folder: str, sets: list[Path], out: Path | None, json: bool
) -> int:
    from stillyou.tools.dated import dated_faces

    if out is None:
        raise UsageError(f"--ages needs --out. A pack takes the file {AGEING} in its folder.")
    if not Path(folder).exists():
        raise InputError(f"{folder}: no such folder.")
    calibration = any_calibration(home, replace(pack, ageing=None))
    with ready_models(pack, backend) as models:
        faces = dated_faces(models, sets)
        try:
            ageing = ageing_fit.fit(faces, calibration)
        except InputError as error:
            raise InputError(f"{', '.join(map(str, sets))}: {error}") from None
        people, _, errors = _gather(models, folder, with_covers=False)
    try:
        ageing = ageing_fit.with_margins(ageing, people, calibration)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    ageing = ageing_fit.weighed(ageing, faces, calibration, pack.progression.key)
    write_whole(out, ageing.to_bytes())
    if json:
        facts = {"people": ageing.people, "generated": ageing.generated, "margins": ageing.margins.round(3).tolist()}
        output.json_line({"pack": pack.name, "weights": pack.weights, **facts})
    else:
        output.result(
            f"The ageing is fitted on {ageing.people:,} people. Generated faces count {ageing.generated:.0%}. "
            "Cameras being watched need a restart."
        )
    return 1 if errors else 0


def _gather(
    models: FaceModels, folder: str, *, with_covers: bool = True
) -> tuple[list[Stranger], list[Covered], list[str]]:
    media = recordings.collect([folder])
    people: list[Stranger] = []
    covered: list[Covered] = []
    enough_stills = with_covers and sum(source.kind == "still" for source in media.sources) >= restoring.MIN_PEOPLE
    for number, (source, location) in enumerate(
        output.tracked(list(zip(media.sources, media.locations, strict=True)), "Calibrating")
    ):
        try:
            if source.kind == "video":
                people += _passers_by(models, source, location)
                continue
            picture = RgbPicture(photos.read_photo(Path(location), source.label))
            random = np.random.default_rng(number)
            if stranger := strangers.stage(models, picture, random):
                people.append(stranger)
            if enough_stills and len(covered) < restoring.ENOUGH_PEOPLE:
                covered += filter(None, [strangers.stage_covered(models, picture, random)])
        except InputError as error:
            media.errors.append(str(error))
    for text in media.errors:
        output.error(text)
    return people, covered, media.errors


def _passers_by(models: FaceModels, source: Source, location: str) -> Iterator[Stranger]:
    """Each track's best view stands in for an enrolled photo."""
    analyser = Analyser(models, {0: source}, MIN_FACE_PX)
    tracks: dict[int, list[View]] = defaultdict(list)
    for item in frames_to_analyse(0, recordings.read(source, location)):
        for view in analyser.step([item])[0].views:
            tracks[view.track].append(view)
    for views in tracks.values():
        best = max(views, key=lambda view: view.quality)
        looks = strangers.looks_of([(np.frombuffer(view.embedding, np.float32), view.quality) for view in views])
        yield Stranger(np.frombuffer(best.embedding, np.float32), looks, best.age)
