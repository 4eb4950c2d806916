// The time for which one direction of a link is cut, just ahead of its receiver.
#pragma once

#include "agent.h"
#include "circuit.h"

class Outage {
public:
    // The pin `no_signal` tells the receiver, unless it is `silent`. The cycles are the workload's.
    Outage(const Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          from(line.integer("down_cycle")),
          until(line.integer("up_cycle")),
          silent(line.integer("silent")),
          no_signal(from < until ? circuit.pin(line.text("no_signal")) : Pin{}) {}

    // Call it in every cycle.
    void step() {
        if (from == until) return;
        down = run.started() && from <= run.now() && run.now() < until;
        no_signal.set(down && !silent);
    }

    bool is_down() const { return down; }

    // Whether a beat that arrives now is lost. So is the rest of its frame or flit.
    bool loses(bool last) {
        const bool lost = down || cut;
        cut = lost && !last;
        return lost;
    }

private:
    const Run& run;
    const int64_t from, until;
    const bool silent;
    const Pin no_signal;
    bool down = false, cut = false;
};
