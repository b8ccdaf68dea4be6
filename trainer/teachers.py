"""The networks whose answers the students learn. Their weights are never copied."""

from pathlib import Path

from stillyou.engines.manifest import ModelSpec
from stillyou.engines.openvino_runner import OpenVinoRunner
from stillyou.engines.packs import Model
from stillyou.errors import UsageError
from stillyou.faces.detect import Detector
from stillyou.files import sha256

YUNET = "yunet_n_dynamic.onnx"
EDGEFACE = "edgeface_xs.safetensors"


def file_of(teachers: Path, name: str) -> Path:
    if not (teachers / name).is_file():
        raise UsageError(f"{teachers}: the teacher {name} is not there. See docs/training.md.")
    return teachers / name


def yunet(teachers: Path) -> Model:
    path = file_of(teachers, YUNET)
    return Model(path, ModelSpec(YUNET, sha256(path), "yunet", "bgr"))


def labeller(model: Model, threads: int = 0) -> Detector:
    """In fp32 on every processor, so that labels do not depend on the machine."""
    return Detector(OpenVinoRunner(model.prepared(), "fp32", threads), model.spec)
