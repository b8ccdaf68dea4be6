"""Decodes packets on a GPU's NVDEC, into frames that stay in its memory."""

from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from stillyou.engines.gpu import memory, toolkit
from stillyou.faces.gpu.picture import DevicePicture
from stillyou.faces.picture import YuvPicture
from stillyou.stream.unpack import DecoderError, Shown


class NvDecoder:
    def __init__(self, codec: str, first: YuvPicture) -> None:
        """`first` is the stream's first frame, decoded on the CPU: NVDEC does not tell the colour space."""
        self._nvc = nvc = toolkit.nvdec()
        self._facts = first.size, first.bt709, first.full_range
        self._errors = nvc.PyNvVCException, nvc.PyNvVCExceptionUnsupported, RuntimeError
        try:
            self._decoder = nvc.CreateDecoder(
                codec={"h264": nvc.cudaVideoCodec.H264, "hevc": nvc.cudaVideoCodec.HEVC}[codec],
                cudastream=int(memory.compute()),
                usedevicememory=True,
            )
        except self._errors as error:
            raise DecoderError(str(error)) from None

    def decode(self, data: bytes, time_s: float) -> list[Shown]:
        packet, content = self._nvc.PacketData(), np.frombuffer(data, np.uint8)
        packet.bsl_data, packet.bsl = content.ctypes.data if data else 0, len(data)
        packet.pts = round(time_s * 1e6)
        try:
            frames = self._decoder.Decode(packet)
        except self._errors as error:
            raise DecoderError(str(error)) from None
        return [Shown(frame.getPTS() / 1e6, partial(self._copy, frame)) for frame in frames]

    def _copy(self, frame: Any) -> DevicePicture:
        """The decoder writes over its frames at the next packet."""
        picture = DevicePicture(*self._facts)
        (width, height), pitch = picture.size, picture.nv12.shape[1]
        luma = frame.cuda()[0]
        if frame.format != self._nvc.Pixel_Format.NV12 or luma.shape[0] < height or luma.shape[1] < width:
            raise DecoderError(f"it gave {frame.format} of shape {luma.shape}")
        for plane, (top, rows) in enumerate([(0, height), (height, (height + 1) // 2)]):
            copy = driver.CUDA_MEMCPY2D()
            copy.srcMemoryType = copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE
            copy.srcDevice, copy.srcPitch = frame.GetPtrToPlane(plane), luma.stride[0]
            copy.dstDevice, copy.dstPitch = memory.address(picture.nv12) + top * pitch, pitch
            copy.WidthInBytes, copy.Height = pitch, rows
            toolkit.checked(driver.cuMemcpy2DAsync(copy, int(memory.compute())))
        return picture
