"""`stillyou evaluate`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.faces.models import FaceModels
from stillyou.gallery.matching import FALSE_ALERT_RATE
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, DataFolder, FalseAlertRate, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_models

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


def evaluate(
    data: DataFolder,
    protocols: Annotated[list[Protocol] | None, typer.Argument(help="By default all.", show_default=False)] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Take only the first N strangers.")] = None,
    false_alert_rate: FalseAlertRate = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Measure recognition and false alerts on the test sets."""
    with ready_models(any_pack(home, pack), backend) as models:
        output.say(f"Evaluating the {models.describe()}.")
        for protocol in protocols or Protocol:
            figures = list(_figures(protocol, models, data, home, false_alert_rate or FALSE_ALERT_RATE, limit))
            if json:
                for figure in figures:
                    output.json_line(figure)
            else:
                rows = ((figure.condition, f"{figure.value:.2f} {figure.unit}", f"{figure.of:,}") for figure in figures)
                output.table((protocol, "result", "of"), rows)


def _figures(
    protocol: Protocol, models: FaceModels, data: Path, home: Path, rate: float, limit: int | None
) -> Iterator["Figure"]:
    from stillyou.tools.benchmarks import false_alerts, groups
    from stillyou.trainer import evaluation
    from stillyou.trainer.datasets import Dataset

    if protocol in (Protocol.LFW, Protocol.CACD_VS, Protocol.MFR2, Protocol.FGNET):
        measure = evaluation.across_years if protocol == Protocol.FGNET else evaluation.verification
        return measure(evaluation.Embedder(models, output.tracked), Dataset(data, protocol))
    stage = false_alerts.Stage(models, any_calibration(home, models.pack), rate, output.tracked)
    if protocol == Protocol.FOUND:
        return false_alerts.found(stage, data)
    if protocol == Protocol.GROUPS:
        return groups.rates(stage, data, limit)
    return false_alerts.strangers(stage, data, tracks=protocol == Protocol.TRACKS, limit=limit)
