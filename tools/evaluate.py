"""`stillyou evaluate`."""

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import UsageError
from stillyou.faces.models import FaceModels
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import FALSE_ALERT_RATE
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, DataFolder, FalseAlertRate, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_models, require_trainer

if TYPE_CHECKING:
    from stillyou.trainer.age.evaluation import Estimate
    from stillyou.trainer.evaluation import Figure


class Protocol(StrEnum):
    LFW = "lfw"
    CACD_VS = "cacd-vs"
    MFR2 = "mfr2"
    FGNET = "fgnet"
    FOUND = "found"
    STRANGERS = "strangers"
    TRACKS = "tracks"
    GROUPS = "groups"
    DETECTION = "detection"
    OCCLUSION = "occlusion"
    INPAINTING = "inpainting"
    AGE = "age"
    COVERED = "covered"
    MASKED_TRACKS = "masked-tracks"


PAPER_HEADS = {Protocol.AGE: ("model", "MAE"), Protocol.INPAINTING: ("restored",)}


def evaluate(
    data: DataFolder,
    protocols: Annotated[list[Protocol] | None, typer.Argument(help="By default all.", show_default=False)] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Take only N strangers, portraits, or faces of known age.")
    ] = None,
    teachers: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For detection.", show_default="models/teachers, beside the data"),
    ] = None,
    runs: Annotated[
        list[Path] | None,
        typer.Option("--run", metavar="DIR", help="For age: also measure the model of this run. May be repeated."),
    ] = None,
    false_alert_rate: FalseAlertRate = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Measure detection, recognition, false alerts, covers and age on the test sets."""
    if runs and Protocol.AGE not in (protocols or Protocol):
        raise UsageError("--run goes with the protocol age.")
    teachers = teachers or data.absolute().parent / "models" / "teachers"
    if not protocols:
        protocols = [protocol for protocol in Protocol if protocol != Protocol.DETECTION or teachers.is_dir()]
    others = {str(run): _estimator_of(run) for run in runs or ()}
    with ready_models(any_pack(home, pack), backend) as models:
        output.say(f"Evaluating the {models.describe()}.")
        calibration, rate = partial(any_calibration, home, models.pack), false_alert_rate or FALSE_ALERT_RATE
        for protocol in protocols:
            figures = list(figures_of(protocol, models, data, calibration, rate, teachers, limit, others))
            if json:
                for figure in figures:
                    output.json_line({key: value for key, value in vars(figure).items() if key != "cell"})
            else:
                _print(protocol, figures)


def _print(protocol: Protocol, figures: list["Figure"]) -> None:
    """First those that a paper tabulates, in its form."""
    cells = {figure.cell: f"{figure.value:.2f} {figure.unit}" for figure in figures if figure.cell}
    if cells:
        labels, columns = (dict.fromkeys(keys) for keys in zip(*cells, strict=True))
        grid = sorted(labels, key=lambda label: label[:-1])  # each model's rows together
        rows = [[*label, *(cells.get((label, column)) for column in columns)] for label in grid]
        output.table((*PAPER_HEADS[protocol], *columns), rows)
    if rest := [(f.condition, f"{f.value:.2f} {f.unit}", f"{f.of:,}") for f in figures if not f.cell]:
        output.table((protocol, "result", "of"), rest)


def figures_of(
    protocol: Protocol,
    models: FaceModels,
    data: Path,
    calibration: Callable[[], Calibration],
    rate: float,
    teachers: Path,
    limit: int | None = None,
    runs: Mapping[str, "Estimate"] | None = None,
) -> Iterator["Figure"]:
    from stillyou.tools.benchmarks import covered, false_alerts, groups
    from stillyou.trainer import evaluation
    from stillyou.trainer.age.evaluation import ages
    from stillyou.trainer.datasets import Dataset
    from stillyou.trainer.inpainter.evaluation import inpainting
    from stillyou.trainer.occlusion.evaluation import flagged
    from stillyou.trainer.teachers import labeller, yunet

    if protocol == Protocol.DETECTION:
        return evaluation.detection(models, labeller(yunet(teachers)), data, output.tracked, limit)
    if protocol in (Protocol.LFW, Protocol.CACD_VS, Protocol.MFR2, Protocol.FGNET):
        measure = evaluation.across_years if protocol == Protocol.FGNET else evaluation.verification
        return measure(evaluation.Embedder(models, output.tracked), Dataset(data, protocol))
    if protocol in (Protocol.OCCLUSION, Protocol.INPAINTING):
        return (flagged if protocol == Protocol.OCCLUSION else inpainting)(models, data, output.tracked, limit)
    if protocol == Protocol.AGE:
        return ages(models, data, output.tracked, limit, runs or {})
    stage = false_alerts.Stage(models, calibration(), rate, output.tracked)
    if protocol == Protocol.FOUND:
        return false_alerts.found(stage, data)
    if protocol == Protocol.COVERED:
        return covered.with_and_without(stage, data, limit)
    if protocol == Protocol.MASKED_TRACKS:
        return covered.masked_tracks(stage, data, limit)
    if protocol == Protocol.GROUPS:
        return groups.rates(stage, data, limit)
    return false_alerts.strangers(stage, data, tracks=protocol == Protocol.TRACKS, limit=limit)


def _estimator_of(run: Path) -> "Estimate":
    require_trainer()
    from stillyou.trainer.age.recipe import estimator_of

    return estimator_of(run)
