"""`stillyou evaluate`."""

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import UsageError
from stillyou.faces.models import FaceModels
from stillyou.files import write_whole
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import FALSE_ALERT_RATE
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, DataFolder, FalseAlertRate, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_models, require_trainer

if TYPE_CHECKING:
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
    PROGRESSION = "progression"
    YEARS = "years"
    GENERATED = "generated"
    VERIFICATION = "verification"


TABLE_HEADS = {
    Protocol.AGE: ("model", "MAE"),
    Protocol.INPAINTING: ("restored",),
    Protocol.PROGRESSION: ("of generated faces", "age group"),
    Protocol.YEARS: ("found",),
    Protocol.GENERATED: ("found",),
    Protocol.VERIFICATION: ("set", "measure"),
}


def evaluate(
    data: DataFolder,
    protocols: Annotated[list[Protocol] | None, typer.Argument(help="By default all.", show_default=False)] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Take only N strangers, portraits, pairs, or faces.")
    ] = None,
    teachers: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For detection.", show_default="models/teachers, beside the data"),
    ] = None,
    runs: Annotated[
        list[Path] | None,
        typer.Option("--run", metavar="DIR", help="For age or progression: also measure this run. May be repeated."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", dir_okay=False, help="For years: draw finds against the age gap.")
    ] = None,
    false_alert_rate: FalseAlertRate = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Measure detection, recognition, false alerts, covers, age and ageing on the test sets."""
    if plot and (plot.suffix.lower() != ".png" or Protocol.YEARS not in (protocols or Protocol)):
        raise UsageError("--plot takes a name that ends in .png, and goes with the protocol years.")
    teachers = teachers or data.absolute().parent / "models" / "teachers"
    if not protocols:
        protocols = [protocol for protocol in Protocol if protocol != Protocol.DETECTION or teachers.is_dir()]
    others = _models_of(runs, protocols) if runs else {}
    with ready_models(any_pack(home, pack), backend) as models:
        output.say(f"Evaluating the {models.describe()}.")
        calibration, rate = partial(any_calibration, home, models.pack), false_alert_rate or FALSE_ALERT_RATE
        for protocol in protocols:
            figures = list(figures_of(protocol, models, data, calibration, rate, teachers, limit, others.get(protocol)))
            if json:
                for figure in figures:
                    output.json_line(
                        {key: vars(figure)[key] for key in ("protocol", "condition", "value", "unit", "of")}
                    )
            else:
                _print(protocol, figures)
            if plot and protocol == Protocol.YEARS:
                from stillyou.tools.benchmarks.plot import finds_by_gap

                write_whole(plot, finds_by_gap(figures, f"FG-NET from age 5, {models.pack.name} pack"))


def _print(protocol: Protocol, figures: list["Figure"]) -> None:
    """First those that a paper tabulates, in its form."""
    cells = {figure.cell: f"{figure.value:.2f} {figure.unit}" for figure in figures if figure.cell}
    if cells:
        labels, columns = (dict.fromkeys(keys) for keys in zip(*cells, strict=True))
        grid = sorted(labels, key=lambda label: label[:-1])  # each model's rows together
        rows = [[*label, *(cells.get((label, column)) for column in columns)] for label in grid]
        output.table((*TABLE_HEADS[protocol], *columns), rows)
    if rest := [(f.condition, f"{f.value:.2f} {f.unit}", f"{f.of:,}") for f in figures if not (f.cell or f.point)]:
        output.table((protocol, "result", "of"), rest)


def figures_of(
    protocol: Protocol,
    models: FaceModels,
    data: Path,
    calibration: Callable[[], Calibration],
    rate: float,
    teachers: Path,
    limit: int | None = None,
    runs: Mapping[str, Any] | None = None,
) -> Iterator["Figure"]:
    from stillyou.tools.benchmarks import aged_pairs, covered, false_alerts, groups, years
    from stillyou.trainer import evaluation
    from stillyou.trainer.age.evaluation import ages
    from stillyou.trainer.datasets import Dataset
    from stillyou.trainer.inpainter.evaluation import inpainting
    from stillyou.trainer.occlusion.evaluation import flagged
    from stillyou.trainer.progression.evaluation import generated_faces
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
    if protocol == Protocol.PROGRESSION:
        return generated_faces(models, data, output.tracked, limit, runs or {})
    stage = false_alerts.Stage(models, calibration(), rate, output.tracked)
    walks: dict[Protocol, false_alerts.Walk] = {
        Protocol.STRANGERS: lambda picture, _: stage.still(picture),
        Protocol.TRACKS: stage.track,
        Protocol.MASKED_TRACKS: partial(stage.track, masked=True),
    }
    if protocol in walks:
        return false_alerts.strangers(stage, data, limit, walks[protocol], protocol.value)
    if protocol == Protocol.FOUND:
        return false_alerts.found(stage, data)
    staged = {
        Protocol.COVERED: covered.with_and_without,
        Protocol.GROUPS: groups.rates,
        Protocol.YEARS: years.parts,
        Protocol.GENERATED: years.generated_parts,
        Protocol.VERIFICATION: aged_pairs.with_and_without,
    }
    return staged[protocol](stage, data, limit)


def _models_of(runs: list[Path], protocols: list[Protocol]) -> dict[Protocol, dict[str, Any]]:
    """For the protocols that take runs, each one's network as a function."""
    require_trainer()
    import torch

    from stillyou.trainer.age.recipe import estimator_of
    from stillyou.trainer.progression.recipe import generator_of
    from stillyou.trainer.run import Run, trained_network

    ways = {Protocol.AGE: estimator_of, Protocol.PROGRESSION: generator_of}
    functions: dict[Protocol, dict[str, Any]] = {protocol: {} for protocol in ways if protocol in protocols}
    for folder in runs:
        if (model := Run.open(folder).config.model) not in functions:
            raise UsageError(
                f"{folder}: --run takes an age run for the protocol age, and a progression run for progression."
            )
        network = trained_network(folder, model)[0].to("cuda" if torch.cuda.is_available() else "cpu")
        functions[Protocol(model)][str(folder)] = ways[Protocol(model)](network)
    return functions
