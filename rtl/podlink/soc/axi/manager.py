"""The AXI4 manager: peers' transactions become loads and stores."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import named, view
from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.merge import merge
from ...lib.stream import SkidBuffer, Stream, channel, fire, forward
from ...memory.port import Status, transaction_port
from .atomics import Emulator, Native
from .config import AxiBridgeConfig
from .guard import guard, rule_layout
from .mover import Mover, answer_layout, job_layout, memory_port, plan

_RUNNERS = {"emulated": Emulator, "axi5": Native}
_OUTCOMES = {
    "served": (Status.OK, "Peers' requests that were carried out"),
    "refused_denied": (Status.DENIED, "Peers' requests that no rule allows"),
    "refused_invalid": (Status.INVALID, "Peers' requests that break a rule of the port"),
    "refused_poisoned": (Status.POISONED, "Peers' requests whose data was marked as corrupt"),
    "refused_unsupported": (Status.UNSUPPORTED, "Peers' atomics that `memory_atomics` leaves out"),
    "memory_decerr": (Status.BAD_ADDRESS, "Peers' requests that got DECERR on `m_axi`"),
    "memory_slverr": (Status.TARGET_ERROR, "Peers' requests that got SLVERR on `m_axi`"),
}


class Manager(wiring.Component):
    """Makes one burst on ``m_axi`` of each request that a rule allows, and refuses the others."""

    COUNTERS: ClassVar = {name: meaning for name, (_, meaning) in _OUTCOMES.items()}

    req_i: Stream
    rsp_o: Stream
    m_axi: Any
    rules: Any
    counters: Any

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        port = transaction_port(config.width)
        super().__init__(
            {
                "req_i": port["req_i"],
                "rsp_o": port["rsp_o"],
                "m_axi": Out(memory_port(config)),
                "rules": In(data.ArrayLayout(rule_layout(config), config.rules)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.jobs = jobs = SkidBuffer(job_layout(config))
        m.submodules.mover = mover = Mover(config)
        m.submodules.out = out = SkidBuffer(answer_layout(config))
        forward(m, jobs.o, mover.jobs)
        wiring.connect(m, mover.m_axi, wiring.flipped(self.m_axi))

        judged = guard(m, config, self.req_i, self.rules)
        status, runs = view(Status), Signal()
        runner_class = _RUNNERS.get(config.memory_atomics)
        good_atomic = named(m, judged.p.is_atomic & (judged.p.status == Status.OK), "good_atomic")
        if runner_class:
            m.d.comb += [status.eq(judged.p.status), runs.eq(good_atomic)]
        else:
            m.d.comb += status.eq(Mux(good_atomic, Status.UNSUPPORTED, judged.p.status))
        plan(m, config, judged.p.request, status, jobs.i.p)
        m.d.comb += [jobs.i.valid.eq(judged.valid & ~runs), judged.ready.eq(jobs.i.ready & ~runs)]

        own, answers = channel(answer_layout(config), "own"), [mover.read, mover.written]
        m.d.comb += [
            own.valid.eq(out.o.valid & out.o.p.own),
            own.p.eq(out.o.p),
            self.rsp_o.valid.eq(out.o.valid & ~out.o.p.own),
            self.rsp_o.p.eq(out.o.p.as_value()),
            out.o.ready.eq(self.rsp_o.ready | out.o.p.own),
        ]
        if runner_class:
            runner = runner_class(m, config, judged, own)
            runner.run(judged.valid & runs, jobs.i, mover.idle & ~jobs.o.valid)
            answers.append(runner.answer)
        forward(m, merge(m, answers), out.i)

        events, answered = event_flags(self.COUNTERS), fire(self.rsp_o) & self.rsp_o.p.last
        for name, (outcome, _) in _OUTCOMES.items():
            m.d.comb += events[name].eq(answered & (self.rsp_o.p.status == outcome))
        count_events(m, self.counters, events)
        return m
