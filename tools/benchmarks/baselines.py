"""What `search` is measured against."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from stillyou.arrays import Floats, Pixels, unit
from stillyou.engines import graph
from stillyou.engines.packs import Pack

DOCUMENTED_COSINE = 0.363  # OpenCV's threshold for SFace
# A script spends as long on a frame whatever came before it, so it is timed on the first 3 frames of every 25.
SAMPLED, OF_EVERY = 3, 25

Script = Callable[[Pixels], list[Floats]]  # from a BGR frame to its faces' embeddings


@dataclass(frozen=True)
class Run:
    fps: float
    found: list[tuple[str, float, float]]  # case, start_s, end_s


def decode_alone(video: Path) -> Run:
    """Every frame, on every core, converted to nothing."""
    began = time.perf_counter()
    with av.open(video) as container:
        container.streams.video[0].thread_type = "AUTO"
        count = sum(1 for _ in container.decode(video=0))
    return Run(count / (time.perf_counter() - began), [])


def usual_script(pack: Pack, folder: Path) -> Script:
    """OpenCV's own face sample, with weights turned into the plain floats that it needs."""
    paths = [folder / "detector.onnx", folder / "recogniser.onnx"]
    for path, model in zip(paths, (pack.detector, pack.recogniser), strict=True):
        path.write_bytes(graph.plain(model.path, model.spec).SerializeToString())
    detector = cv2.FaceDetectorYN.create(str(paths[0]), "", (320, 320), 0.7)
    recogniser = cv2.FaceRecognizerSF.create(str(paths[1]), "")

    def embeddings(frame: Pixels) -> list[Floats]:
        if detector.getInputSize() != frame.shape[1::-1]:
            detector.setInputSize(frame.shape[1::-1])
        _, faces = detector.detect(frame)
        return [
            unit(np.ravel(recogniser.feature(recogniser.alignCrop(frame, f)))) for f in ([] if faces is None else faces)
        ]

    return embeddings


def run(script: Script, video: Path, photos: Mapping[str, Pixels]) -> Run:
    enrolled = {
        case: faces[0] for case, rgb in photos.items() if (faces := script(np.ascontiguousarray(rgb[..., ::-1])))
    }
    cases, templates = list(enrolled), np.array(list(enrolled.values()))
    capture = cv2.VideoCapture(str(video))
    fps = capture.get(cv2.CAP_PROP_FPS)
    found, timed = [], []
    for index in range(round(capture.get(cv2.CAP_PROP_FRAME_COUNT))):
        if index % OF_EVERY >= SAMPLED:
            capture.grab()
            continue
        began = time.perf_counter()
        for scores in (templates @ embedding for embedding in script(capture.read()[1])):
            if scores.max() >= DOCUMENTED_COSINE:
                found.append((cases[scores.argmax()], index / fps, index / fps))
        timed.append(time.perf_counter() - began)
    capture.release()
    return Run(1 / float(np.mean(timed[1:])), found)  # the first frame allocates
