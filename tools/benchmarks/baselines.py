"""What `search` is measured against."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import onnxruntime

from stillyou.arrays import Floats, Pixels, unit
from stillyou.engines import graph, heads
from stillyou.engines.packs import Pack
from stillyou.faces.align import CHIP_PX, similarity
from stillyou.faces.detect import suppress, working_scale
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import Entry, Matcher, Probe
from stillyou.stream import recordings
from stillyou.stream.decoding import Encoded, Needs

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


def nvdec_alone(video: Path) -> Run:
    """Every frame, left in the decoder's own memory."""
    from stillyou.stream.nvdec import NvDecoder

    media = recordings.collect([str(video)])
    first = next(recordings.read(media.sources[0], media.locations[0])).content
    assert not isinstance(first, Encoded)
    decoder, count = NvDecoder("h264", first()), 0
    began = time.perf_counter()
    for item in recordings.read(media.sources[0], media.locations[0], None, Needs(packets=True)):
        assert isinstance(item.content, Encoded)
        count += len(decoder.decode(item.content.data, item.time_s))
    return Run((count + len(decoder.decode(b"", 0))) / (time.perf_counter() - began), [])


def usual_script(pack: Pack, folder: Path) -> Script:
    """OpenCV's own face sample, with weights turned into the plain floats that it needs."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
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


def insightface_way(pack: Pack, min_face_px: int) -> Script:
    """ONNX Runtime as it comes, on the whole frame and then on one face at a time, from float BGR blobs."""
    specs = pack.detector.spec, pack.recogniser.spec
    networks = [graph.plain(model.path, model.spec) for model in (pack.detector, pack.recogniser)]
    if specs[0].size is None:
        graph.free_size(networks[0].graph)
    sessions = [
        onnxruntime.InferenceSession(n.SerializeToString(), providers=["CPUExecutionProvider"]) for n in networks
    ]
    min_score, decode = (0.7, heads.yunet) if specs[0].kind == "yunet" else (0.5, heads.scrfd)

    def infer(index: int, bgr: Pixels) -> list[Floats]:
        spec, session = specs[index], sessions[index]
        blob = cv2.dnn.blobFromImage(bgr, 1 / spec.std, bgr.shape[1::-1], (spec.mean,) * 3, spec.channels == "rgb")
        return [
            output.reshape(-1, output.shape[-1]) for output in session.run(None, {session.get_inputs()[0].name: blob})
        ]

    def embeddings(frame: Pixels) -> list[Floats]:
        scale = working_scale((frame.shape[1], frame.shape[0]), min_face_px)
        height, width = specs[0].size or (-(-round(side * scale) // 32) * 32 for side in frame.shape[:2])
        scale = min(height / frame.shape[0], width / frame.shape[1])
        small, canvas = cv2.resize(frame, None, fx=scale, fy=scale), np.zeros((height, width, 3), np.uint8)
        canvas[: small.shape[0], : small.shape[1]] = small
        scores, corners, landmarks = decode(infer(0, canvas), width, min_score)
        chips = (
            cv2.warpAffine(frame, similarity(landmarks[i] / scale), (CHIP_PX,) * 2) for i in suppress(corners, scores)
        )
        return [unit(infer(1, chip)[0][0]) for chip in chips]

    return embeddings


def run(script: Script, video: Path, photos: Mapping[str, Pixels], calibration: Calibration) -> Run:
    """It matches at stillyou's threshold, so that only speed can make the two find different people."""
    faces = {case: script(np.ascontiguousarray(rgb[..., ::-1])) for case, rgb in photos.items()}
    matcher = Matcher(calibration, [Entry(case, 0, embeddings[0]) for case, embeddings in faces.items() if embeddings])
    capture = cv2.VideoCapture(str(video))
    fps = capture.get(cv2.CAP_PROP_FPS)
    found, timed = [], []
    for index in range(round(capture.get(cv2.CAP_PROP_FRAME_COUNT))):
        if index % OF_EVERY >= SAMPLED:
            capture.grab()
            continue
        began = time.perf_counter()
        embeddings = script(capture.read()[1])
        timed.append(time.perf_counter() - began)
        matches = [match for face in embeddings for match in matcher.compare(Probe(face)).alerts()]
        found += [(match.case, index / fps, index / fps) for match in matches]
    capture.release()
    return Run(1 / float(np.mean(timed[1:])), found)  # the first frame allocates
