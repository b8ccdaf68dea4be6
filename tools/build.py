"""`stillyou build`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stillyou.arrays import Pixels
from stillyou.engines.backends import Backend, open_runner
from stillyou.engines.gpu import toolkit
from stillyou.engines.packs import Model, Pack
from stillyou.errors import InputError, UsageError
from stillyou.faces import boxes, photos
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture, resize
from stillyou.files import write_whole
from stillyou.stream import recordings
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, PackName
from stillyou.tools.startup import any_pack, ready_backend

MIN_PICTURES, MAX_PICTURES = 32, 256


class Precision(StrEnum):
    FP16 = "fp16"
    INT8 = "int8"


def build(
    precision: Annotated[
        Precision, typer.Option(help="The lowest to try, here and in later searches.")
    ] = Precision.FP16,
    pictures: Annotated[
        str | None, typer.Option(metavar="DIR", help="For int8: photos of faces like those that will be seen.")
    ] = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Build and check the engines of a pack, so that no search has to."""
    if (precision == Precision.INT8) != (pictures is not None):
        raise UsageError("--precision int8 and --pictures DIR go together.")
    chosen = any_pack(home, pack)
    portable = backend in (Backend.AUTO, Backend.TENSORRT) and _builds_without_a_gpu()
    if backend == Backend.TENSORRT and not portable:
        toolkit.require()
    samples = _samples(chosen, pictures) if pictures else {}
    for role, model in chosen.models.items():
        model.quantised.unlink(missing_ok=True)
        if role in samples:
            _quantise(model, samples[role])

    if portable:
        from stillyou.engines.gpu import cache

        output.notice("there is no GPU here, so these engines are checked when a GPU first uses them.")
        engines = {role: cache.without_a_gpu().get(model, output.say) for role, model in chosen.models.items()}
        rows = [(role, "tensorrt", engine.precision, False) for role, engine in engines.items()]
    else:
        backend, rows = ready_backend(chosen, backend, afresh=True), []
        for role, model in chosen.models.items():
            with open_runner(model, backend) as runner:
                rows.append((role, runner.backend, runner.precision, True))
    columns = "model", "backend", "precision", "checked"
    if json:
        for row in rows:
            output.json_line(dict(zip(columns, row, strict=True)))
    else:
        output.table(columns, ((*row[:3], "yes" if row[3] else "no") for row in rows))


def _builds_without_a_gpu() -> bool:
    return not toolkit.has_gpu() and toolkit.has_tensorrt() and toolkit.is_rtx(toolkit.tensorrt())


def _quantise(model: Model, pictures: Sequence[Pixels]) -> None:
    """Three pictures in four set the ranges. The others show whether real faces survive them."""
    from stillyou.engines import precision
    from stillyou.engines.agreement import disagreement
    from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner

    network = precision.int8(model.prepared(), [picture for index, picture in enumerate(pictures) if index % 4])
    with OnnxRuntimeRunner(network, precision="int8") as runner:
        if objection := disagreement(model, runner, pictures[::4]):
            output.notice(f"{model.spec.file} is not used in int8: {objection}.")
        else:
            write_whole(model.quantised, network)


def _samples(pack: Pack, folder: str) -> dict[str, list[Pixels]]:
    """What each network is given when it looks at the photos' faces."""
    media = recordings.collect([folder])
    paths = [Path(path) for path, source in zip(media.locations, media.sources, strict=True) if source.kind == "still"]
    samples: dict[str, list[Pixels]] = {"detector": [], "recogniser": []}
    with FaceModels(pack) as models:
        for path in output.tracked(paths[:: len(paths) // MAX_PICTURES + 1], "Reading the pictures"):
            picture = RgbPicture(photos.read_photo(path))
            if found := models.central_chip(picture):
                window = models.detector.close_up(picture, boxes.square_around(found[0].box, 3), 256)
                samples["detector"].append(picture.rgb(window.rect, window.size))
                samples["recogniser"].append(resize(found[1], (pack.recogniser.spec.size or found[1].shape[:2])[::-1]))
    if (count := len(samples["detector"])) < MIN_PICTURES:
        raise InputError(f"{folder}: {count} photos of faces are too few. Give at least {MIN_PICTURES}.")
    return samples
