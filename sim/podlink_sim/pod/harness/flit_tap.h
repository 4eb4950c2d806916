// Records the TL flits that one data link layer takes.
#pragma once

#include <utility>

#include "agent.h"
#include "transaction_port.h"

class FlitTap : public Agent {
public:
    FlitTap(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          number(line.integer("number")),
          in(circuit, line.text("dl") + ".s_tl"),
          ready(in.find("tready")),
          data(in.find("tdata")),
          marks(in.find("tuser")),
          up(circuit.pin(line.text("dl") + ".link_up")) {}

    // Agents step before the wires are copied, so the inputs are still those of the last cycle.
    void step() override {
        if (std::exchange(was_ready, ready.get()) && in.valid.get()) {
            const uint64_t at = run.seen.append(data.bytes, data.width / 8);
            const bool first = std::exchange(fresh, false);
            run.flits.append(Flit{run.cycle - 1, at, number, uint16_t(marks.get()), first});
        }
        fresh |= !up.get();
    }

private:
    Run& run;
    const uint32_t number;
    const StreamPins in;
    const Pin ready, data, marks, up;
    bool was_ready = false, fresh = true;
};
