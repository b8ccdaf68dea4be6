"""A run's folder: its config, its checkpoint, and what shows how it is going."""

import io
import math
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
from torch import Tensor, nn

from stillyou.engines.manifest import MANIFEST
from stillyou.engines.packs import BUILTIN, open_pack
from stillyou.errors import UsageError
from stillyou.files import is_taken, write_whole
from stillyou.trainer import unfolding
from stillyou.trainer.age.recipe import AgeRecipe
from stillyou.trainer.config import Config, Role
from stillyou.trainer.detector.recipe import DetectorRecipe
from stillyou.trainer.inpainter.recipe import InpainterRecipe
from stillyou.trainer.occlusion.recipe import OcclusionRecipe
from stillyou.trainer.progression.recipe import ProgressionRecipe
from stillyou.trainer.recipe import Recipe
from stillyou.trainer.recogniser.recipe import RecogniserRecipe
from stillyou.trainer.unfolding import Past

RECIPES: dict[Role, type[Recipe]] = {
    "detector": DetectorRecipe,
    "recogniser": RecogniserRecipe,
    "occlusion": OcclusionRecipe,
    "inpainter": InpainterRecipe,
    "age": AgeRecipe,
    "progression": ProgressionRecipe,
}
CONFIG, CHECKPOINT = "config.json", "checkpoint.pt"


class Plan(msgspec.Struct):
    config: Config
    hours: float | None = None


@dataclass
class Checkpoint:
    step: int = 0
    pictures: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    earlier_pictures: int = 0  # of the runs that this one started from
    earlier_seconds: float = 0.0
    sets: dict[str, int] = field(default_factory=dict)  # pictures to train on, by set; the earlier runs' too
    history: list[dict[str, float]] = field(default_factory=list)
    memory: Tensor = field(default_factory=lambda: torch.zeros(0))  # see `Recipe.review`
    network: dict[str, Any] = field(default_factory=dict)
    finish: dict[str, Tensor] = field(default_factory=dict)  # see `Recipe.finish`
    optimisers: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def after(cls, past: Past, network: dict[str, Any]) -> Self:
        return cls(earlier_pictures=past.pictures, earlier_seconds=past.seconds, sets=past.sets, network=network)

    @property
    def past(self) -> Past:
        return Past(self.earlier_pictures + self.pictures, self.earlier_seconds + self.seconds, self.sets)


def validation(point: dict[str, float]) -> dict[str, float]:
    """Of a point in a run's history, the figures on the validation split."""
    return {name: value for name, value in point.items() if not name.startswith(("loss", "step", "hours"))}


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    hours: float | None

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            plan = msgspec.json.decode((folder / CONFIG).read_bytes(), type=Plan)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            raise UsageError(f"{folder}: not a run. Give a folder that `stillyou train` made.") from None
        return cls(folder, plan.config, plan.hours)

    @classmethod
    def begin(cls, folder: Path, config: Config) -> Self:
        """A new run, or the one that this config began there, whose steps and learning rate may change."""
        if (folder / CHECKPOINT).exists():
            run = cls.open(folder)
            if msgspec.structs.replace(run.config, steps=config.steps, learning_rate=config.learning_rate) != config:
                raise UsageError(
                    f"{folder}: it holds a run with another config. Resume that with `stillyou train` and its folder, "
                    "or give this one another --out."
                )
            return cls(folder, config, run.hours)
        if is_taken(folder, CONFIG):
            raise UsageError(f"{folder}: not empty, and not a run. Give another --out.")
        return cls(folder, config, None)

    def progress(self, state: Checkpoint) -> float:
        return min(1, max(state.step / self.config.steps, state.seconds / 3600 / (self.hours or math.inf)))

    def write_plan(self) -> None:
        write_whole(self.folder / CONFIG, msgspec.json.format(msgspec.json.encode(Plan(self.config, self.hours))))

    def checkpoint(self) -> Checkpoint | None:
        if not (self.folder / CHECKPOINT).exists():
            return None
        try:
            return Checkpoint(**torch.load(self.folder / CHECKPOINT, "cpu", weights_only=True))
        except (RuntimeError, EOFError, TypeError, pickle.UnpicklingError):
            raise UsageError(f"{self.folder / CHECKPOINT}: damaged, or not a checkpoint. Copy it again.") from None

    def start(self) -> Checkpoint:
        """Its own checkpoint, else the weights of the run or pack that it starts from, else nothing."""
        if own := self.checkpoint():
            if own.progress < 1 and self.progress(own) == 1:
                raise UsageError(
                    f"{self.folder}: it has had {own.step:,} steps in {own.seconds / 3600:.2f} hours, and needs some "
                    "more for its learning rate to fall. Give more --hours or steps."
                )
            return own
        if not self.config.start_from:
            return Checkpoint()
        if self.config.start_from == BUILTIN or Path(self.config.start_from, MANIFEST).exists():
            if self.config.model == "age" and self.config.age.backbone:
                raise UsageError(f'{self.config.start_from}: with a "backbone", "start_from" needs a run.')
            exported = open_pack(self.config.start_from).models[self.config.model]
            network, past = unfolding.read(exported.path, self.network(Checkpoint()))
            return Checkpoint.after(past, network)
        earlier = Run.open(Path(self.config.start_from))
        unlike = UsageError(f'{earlier.folder}: "start_from" needs a run with the same model and [network].')
        if (earlier.config.model, earlier.config.network) != (self.config.model, self.config.network):
            raise unlike
        last = earlier.trained()
        try:
            self.network(last)
        except RuntimeError:  # its [age] table describes another network
            raise unlike from None
        return Checkpoint.after(last.past, last.network)

    def save(self, checkpoint: Checkpoint) -> None:
        content = io.BytesIO()
        torch.save(vars(checkpoint), content)
        write_whole(self.folder / CHECKPOINT, content.getvalue())

    def trained(self) -> Checkpoint:
        if (checkpoint := self.checkpoint()) is None:
            raise UsageError(f"{self.folder}: it has no checkpoint yet. Train it first.")
        return checkpoint

    def network(self, state: Checkpoint) -> nn.Module:
        """With the checkpoint's weights, or with the seed's if it has none yet."""
        torch.manual_seed(self.config.seed)
        network = RECIPES[self.config.model].network(self.config)
        if state.network:
            network.load_state_dict(state.network)
        return network

    def finished(self, state: Checkpoint) -> nn.Module:
        """The network as it is exported."""
        network = self.network(state).eval()
        network.load_state_dict(state.finish, strict=False)
        return network


def trained_network(folder: Path, model: Role) -> tuple[nn.Module, dict[str, int]]:
    """A run's network, frozen, and the sets that it learnt from. It need not be small enough to export."""
    run = Run.open(folder)
    if run.config.model != model:
        raise UsageError(f"{folder}: not a run of the {model} model.")
    state = run.trained()
    return run.finished(state).requires_grad_(False), state.sets
