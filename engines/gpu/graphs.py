"""CUDA graphs: the many small launches of a network, recorded once and replayed as one."""

from collections.abc import Callable

from cuda.bindings import driver

from stillyou.engines.gpu.toolkit import checked


class Graph:
    """What `enqueue` puts on the stream. Work that cannot be recorded is enqueued anew each time."""

    def __init__(self, enqueue: Callable[[], bool], stream: int) -> None:
        self._enqueue, self._stream = enqueue, stream
        checked(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        try:
            enqueued = enqueue()
        finally:
            failed, graph = driver.cuStreamEndCapture(stream)
        self._executable = checked(driver.cuGraphInstantiate(graph, 0)) if enqueued and not failed else None
        if not failed:
            checked(driver.cuGraphDestroy(graph))

    @property
    def recorded(self) -> bool:
        return self._executable is not None

    def launch(self) -> bool:
        if not self.recorded:
            return self._enqueue()
        checked(driver.cuGraphLaunch(self._executable, self._stream))
        return True

    def close(self) -> None:
        if self.recorded:
            checked(driver.cuGraphExecDestroy(self._executable))
            self._executable = None
