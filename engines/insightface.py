"""Reads an insightface pack folder, which has no manifest, from the shapes of its networks."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from stillyou.engines.manifest import MANIFEST, Manifest, ModelSpec
from stillyou.errors import UsageError

LICENCE = "insightface's weights are for non-commercial research"


def describe(folder: Path, files_by_hash: dict[str, str]) -> Manifest:
    """Pick SCRFD and ArcFace from among the folder's landmark, attribute and other networks."""
    detectors, recognisers = [], []
    for digest, name in files_by_hash.items():
        try:
            graph = onnx.load(folder / name).graph
        except DecodeError:
            raise UsageError(f"{folder / name}: not an ONNX model, or cut short. Copy it again.") from None
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in weights]
        shape = [axis.dim_value for value in inputs for axis in value.type.tensor_type.shape.dim]
        if len(shape) != 4:
            continue
        size = (shape[2], shape[3]) if min(shape[2:]) > 0 else None
        if len(graph.output) in (9, 15):  # score, box and landmarks at three or five strides
            detectors.append(ModelSpec(name, digest, "scrfd", "rgb", 127.5, 128.0, size, LICENCE))
        elif len(graph.output) == 1 and size == (112, 112):
            mean, std = (0.0, 1.0) if _normalises_itself(graph) else (127.5, 127.5)
            recognisers.append(ModelSpec(name, digest, "embedding", "rgb", mean, std, size, LICENCE))
    if len(detectors) != 1 or len(recognisers) != 1:
        raise UsageError(
            f"{folder}: not a pack. It needs the two opencv files, or a {MANIFEST}, or one SCRFD detector with "
            f"landmarks and one ArcFace recogniser (found {len(detectors)} and {len(recognisers)})."
        )
    return Manifest(f"insightface-{folder.name}", detectors[0], recognisers[0])


def _normalises_itself(graph: onnx.GraphProto) -> bool:
    """Networks converted from MXNet begin by subtracting the mean and scaling."""
    names = [node.name for node in graph.node[:8]]
    return all(any(name.startswith(step) for name in names) for step in (("Sub", "_minus"), ("Mul", "_mul")))
