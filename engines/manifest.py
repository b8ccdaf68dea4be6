"""What a pack says about its models."""

from typing import Annotated, Literal

import msgspec

MANIFEST = "pack.json"
MATCHING = {"detector", "recogniser"}  # the models that templates and calibrations depend on
KINDS = {  # that each role may have
    "detector": ("yunet", "scrfd"),
    "recogniser": ("embedding",),
    "occlusion": ("occlusion",),
    "inpainter": ("inpainting",),
    "age": ("age",),
    "progression": ("progression",),
}
SIZES = {"occlusion": (112, 112), "inpainter": (112, 112), "age": (112, 112), "progression": (113, 112)}


class ModelSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One ONNX file. Its input is float NCHW: `(pixel - mean) / std`, in the order of `channels`."""

    file: str
    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    kind: Literal["yunet", "scrfd", "embedding", "occlusion", "inpainting", "age", "progression"]  # of its outputs
    channels: Literal["rgb", "bgr"] = "rgb"
    mean: float = 0.0
    std: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    size: tuple[int, int] | None = None  # input height and width; None for any multiple of 32
    licence: str = "unknown"
    closer_look: bool = True  # whether a detector places a large face's landmarks better in a larger input


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    detector: ModelSpec
    recogniser: ModelSpec
    calibration: str | None = None  # a file written by `stillyou calibrate --out`
    # A pack that lacks one of these takes the builtin pack's.
    occlusion: ModelSpec | None = None
    inpainter: ModelSpec | None = None
    age: ModelSpec | None = None
    progression: ModelSpec | None = None

    @property
    def specs(self) -> dict[str, ModelSpec]:
        return {role: spec for role in KINDS if (spec := getattr(self, role))}


OPENCV = Manifest(
    name="opencv",
    detector=ModelSpec(
        file="face_detection_yunet_2023mar_int8bq.onnx",
        sha256="49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
        kind="yunet",
        channels="bgr",
        licence="MIT",
    ),
    recogniser=ModelSpec(
        file="face_recognition_sface_2021dec_int8bq.onnx",
        sha256="fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        kind="embedding",
        size=(112, 112),
        licence="Apache-2.0",
    ),
)
