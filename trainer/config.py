"""A training run's TOML file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from stillyou.engines.packs import BUILTIN
from stillyou.settings import read_settings

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Role = Literal["detector", "recogniser", "occlusion", "inpainter", "age", "progression"]
Weight = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class Network(msgspec.Struct, frozen=True):
    """Channels and blocks of each of four stages, at strides 4, 8, 16 and 32."""

    widths: tuple[Count, Count, Count, Count]
    depths: tuple[Count, Count, Count, Count]


class Age(msgspec.Struct, frozen=True, kw_only=True):
    backbone: str | None = None  # a timm model; by default the recogniser's body, shaped by [network]
    pretrained: bool = True
    size_px: Annotated[int, msgspec.Meta(ge=32, le=1024, multiple_of=16)] = 224  # of a timm model's input
    features: Annotated[int, msgspec.Meta(ge=2)] | None = None  # after fusion; by default the last stage's width
    arcm: bool = True
    fusion: bool = True
    fusion_stage: Literal[0, 1, 2] = 0  # the stages meet at this one's size
    mtah: bool = True
    dropout: Share = 0.5
    folds: Annotated[int, msgspec.Meta(ge=1, le=20)] = 1
    mirror: bool = False
    covered: Share = 0.4
    inpainter: str | None = None  # a pack or "builtin"
    teacher: str | None = None  # a run


class Progression(msgspec.Struct, frozen=True, kw_only=True):
    generator: Literal["residual", "published"] = "residual"
    critics: Literal["projected", "published"] = "projected"  # the face discriminator and the age-group estimator
    pretrained: bool = True  # the published estimator
    # The weight of each loss; 0 leaves it out.
    identity: Weight = 0.8
    age_gap: Weight = 0.45
    variation: Weight = 1.0
    face: Weight = 1.0
    encoder: Weight = 0.02
    pixels: Weight = 1.5  # keeps the light and the skin's colour; not in the paper


class Config(msgspec.Struct, frozen=True, kw_only=True):
    model: Role
    teachers: str  # a folder
    faces: Annotated[list[str], msgspec.Meta(min_length=1)]  # data sets with a face in the middle of each picture
    scenes: list[str] = []  # data sets of anything: backgrounds, and fabrics
    strangers: list[str] = []  # data sets to calibrate the recogniser on; by default `faces`
    network: Network = Network((32, 64, 128, 192), (1, 2, 4, 2))
    age: Age = Age()
    progression: Progression = Progression()
    start_from: str | None = None  # a run, a pack or "builtin": the same network, whose weights to begin with
    steps: Count
    batch_size: Annotated[int, msgspec.Meta(ge=4)]  # of each process
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)]
    optimiser: Literal["muon", "adamw"] = "muon"
    momentum: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.9
    plateau_steps: Count | None = (
        None  # validate this often, and halve the rate on a plateau instead of letting it fall
    )
    weight_decay: Share = 0.05
    damaged: Share = 0.5  # the share of pictures that the student sees as a poor camera would
    pixels_alone: Share = 0  # of a new inpainter's run: the other losses teach it nothing until it draws faces
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0


def read_config(path: Path) -> Config:
    """Its paths start at the file's own folder, and are made absolute."""
    config = read_settings(path, Config, "See docs/training.md.")

    def absolute(name: str) -> str:
        return str((path.parent / Path(name.replace("\\", "/")).expanduser()).resolve())

    def located(name: str | None) -> str | None:
        return absolute(name) if name and name != BUILTIN else name

    age = config.age
    return msgspec.structs.replace(
        config,
        teachers=absolute(config.teachers),
        start_from=located(config.start_from),
        age=msgspec.structs.replace(age, inpainter=located(age.inpainter), teacher=located(age.teacher)),
        **{key: [absolute(name) for name in getattr(config, key)] for key in ("faces", "scenes", "strangers")},
    )
