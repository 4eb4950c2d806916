"""cocotb-bus drivers and monitors for the four streams of the transaction port."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

from cocotb.queue import Queue
from cocotb_bus.drivers import BusDriver
from cocotb_bus.monitors import BusMonitor

from .handshake import Beat, Handshake, Stalling, now_ns
from .transactions import Request, Response


class TransactionDriver(BusDriver, Stalling):
    """Sends requests or responses on the input stream ``prefix``, with gaps by ``stall``.

    ``append`` queues one and ``await send`` waits until it is taken. A list of beats goes out as
    it is, which lets a bench break the port's rules. ``started`` lists when each transaction's
    first beat was taken, in ns. Use it after reset: it does not watch for one.
    """

    _signals = ("tvalid", "tready", "tdata", "tlast")

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        stall: float = 0.0,
        seed: int | None = None,
        clock: Any = None,
    ) -> None:
        super().__init__(dut, prefix, dut.clk if clock is None else clock)
        self.handshake = Handshake(dut, prefix, self.clock, stall, seed)
        self.lanes = len(self.handshake.pins["tdata"]) // 8
        self.started: list[int] = []
        self.handshake.rest()

    async def _driver_send(self, transaction: Any, sync: bool = True, **kwargs: Any) -> None:
        beats = transaction if isinstance(transaction, list) else transaction.beats(self.lanes)
        while self.busy:
            await self.busy_event.wait()
        await self._acquire_lock()
        for index, beat in enumerate(beats):
            await self.handshake.put(beat)
            if index == 0:
                self.started.append(now_ns())
        self.handshake.valid.value = 0
        self._release_lock()


class _TransactionMonitor(BusMonitor, Stalling):
    _signals = ("tvalid", "tready", "tdata", "tlast")

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        stall: float = 0.0,
        seed: int | None = None,
        passive: bool = False,
        callback: Callable[[Any], Any] | None = None,
        clock: Any = None,
        reset: Any = None,
    ) -> None:
        clock = dut.clk if clock is None else clock
        reset = getattr(dut, "rst", None) if reset is None else reset
        self.handshake = Handshake(dut, prefix, clock, stall, seed)
        self.lanes = len(self.handshake.pins["tdata"]) // 8
        self.passive = passive
        super().__init__(dut, prefix, clock, reset=reset, callback=callback)

    async def recv(self) -> Any:
        """The next transaction, once it has arrived. Those given to a callback are not kept."""
        while not self._recvQ:
            await self.wait_for_recv()
        return self._recvQ.popleft()

    def _decode(self, beats: Sequence[Beat]) -> Any:
        raise NotImplementedError

    async def _monitor_recv(self) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        beats: list[Beat] = []
        while True:
            beat = await self.handshake.take(drive_ready=not self.passive, reset=self._reset)
            beats = [*beats, beat] if beat else []
            if beat and beat["tlast"]:
                self._recv(self._decode(beats))
                beats = []


class RequestMonitor(_TransactionMonitor):
    """Receives requests from the stream ``prefix``, and fails the test if one breaks a rule.

    It lowers ``tready`` with probability ``stall``; a ``passive`` monitor only watches.
    """

    def _decode(self, beats: Sequence[Beat]) -> Request:
        return Request.from_beats(beats, self.lanes)


class ResponseMonitor(_TransactionMonitor):
    """Receives responses, as :class:`RequestMonitor` does requests.

    A response does not say which lanes it uses, so each needs an earlier call of :meth:`expect`.
    """

    def __init__(self, dut: Any, prefix: str, **options: Any) -> None:
        super().__init__(dut, prefix, **options)
        self._awaited: defaultdict[tuple[int, int], deque[Request]] = defaultdict(deque)

    def expect(self, request: Request) -> None:
        """Announces a request that is to be answered."""
        self._awaited[request.peer, request.tag].append(request)

    def _decode(self, beats: Sequence[Beat]) -> Response:
        peer, tag = beats[0]["peer"], beats[0]["tag"]
        requests = self._awaited[peer, tag]
        assert requests, f"{self.name}: nothing awaits a response from peer {peer} with tag {tag}"
        return Response.from_beats(beats, self.lanes, requests.popleft())


class Initiator:
    """Plays the XPU: sends requests on ``requests`` and takes their responses from ``responses``.

    ``completed`` lists the responses in their order of arrival.
    """

    def __init__(
        self, dut: Any, requests: str = "s_req", responses: str = "m_rsp", **options: Any
    ) -> None:
        self.requests = TransactionDriver(dut, requests, **options)
        self.responses = ResponseMonitor(dut, responses, callback=self._complete, **options)
        self.completed: list[Response] = []
        self._answers: defaultdict[tuple[int, int], Queue[Response]] = defaultdict(Queue)

    def issue(self, request: Request) -> None:
        """Queues a request. They leave in the order of the calls."""
        self.responses.expect(request)
        self.requests.append(request)

    async def response(self, request: Request) -> Response:
        """Waits for the response to a request that was issued."""
        return await self._answers[request.peer, request.tag].get()

    async def transact(self, request: Request) -> Response:
        """Issues a request and waits for its response."""
        self.issue(request)
        return await self.response(request)

    def _complete(self, response: Response) -> None:
        self.completed.append(response)
        self._answers[response.peer, response.tag].put_nowait(response)


class Target:
    """Plays the memory: gives each request to ``serve``, and sends the response that it returns.

    To answer late or out of order, return None and call :meth:`respond` when it suits.
    ``served`` lists the requests in their order of arrival.
    """

    def __init__(
        self,
        dut: Any,
        serve: Callable[[Request], Response | None],
        requests: str = "m_req",
        responses: str = "s_rsp",
        **options: Any,
    ) -> None:
        self.requests = RequestMonitor(dut, requests, callback=self._accept, **options)
        self.responses = TransactionDriver(dut, responses, **options)
        self.served: list[Request] = []
        self._serve = serve

    def respond(self, response: Response) -> None:
        """Queues a response."""
        self.responses.append(response)

    def _accept(self, request: Request) -> None:
        self.served.append(request)
        if (response := self._serve(request)) is not None:
            self.respond(response)
