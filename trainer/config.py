"""A training run's TOML file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from stillyou.engines.packs import BUILTIN
from stillyou.settings import read_settings

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Role = Literal["detector", "recogniser", "occlusion", "inpainter", "age"]


class Network(msgspec.Struct, frozen=True):
    """Channels and blocks of each of four stages, at strides 4, 8, 16 and 32."""

    widths: tuple[Count, Count, Count, Count]
    depths: tuple[Count, Count, Count, Count]


class Config(msgspec.Struct, frozen=True, kw_only=True):
    model: Role
    teachers: str  # a folder
    faces: Annotated[list[str], msgspec.Meta(min_length=1)]  # data sets with a face in the middle of each picture
    scenes: list[str] = []  # data sets of anything, for the detector
    strangers: list[str] = []  # data sets to calibrate the recogniser on; by default `faces`
    network: Network
    start_from: str | None = None  # a run, a pack or "builtin": the same network, whose weights to begin with
    steps: Count
    batch_size: Annotated[int, msgspec.Meta(ge=4)]  # of each process
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)]
    weight_decay: Share = 0.05
    damaged: Share = 0.5  # the share of pictures that the student sees as a poor camera would
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0


def read_config(path: Path) -> Config:
    """Its paths start at the file's own folder, and are made absolute."""
    config = read_settings(path, Config, "See docs/training.md.")

    def absolute(name: str) -> str:
        return str((path.parent / Path(name.replace("\\", "/")).expanduser()).resolve())

    return msgspec.structs.replace(
        config,
        teachers=absolute(config.teachers),
        start_from=absolute(config.start_from)
        if config.start_from and config.start_from != BUILTIN
        else config.start_from,
        **{key: [absolute(name) for name in getattr(config, key)] for key in ("faces", "scenes", "strangers")},
    )
