// One direction of a UALink link, from one data link layer's PHY side to the other's.
#pragma once

#include <deque>

#include "cable.h"
#include "outage.h"
#include "transaction_port.h"

class UalinkWire : public Agent {
public:
    // `source` and `sink` lead the names of the pins, as in `xpu0.m` and `switch.s00`.
    UalinkWire(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          cable(line),
          outage(run, circuit, line),
          from_xpu(line.integer("from_xpu")),
          in(circuit, line.text("source") + "_phy"),
          out(circuit, line.text("sink") + "_phy"),
          ready(in.find("tready")) {}

    void step() override {
        ready.set(cable.has_room(run.cycle));
        if (ready.get() && in.valid.get()) take_beat();
        deliver();
    }

    void finish() override {
        run.totals["bit_errors"] += bit_errors;
        run.totals["frames"] += from_xpu ? flits : 0;
    }

private:
    static constexpr int kBeatBytes = 64;

    struct Pins : StreamPins {
        using StreamPins::StreamPins;
        const Pin data = find("tdata"), last = find("tlast");
    };

    struct Beat {
        int64_t due;
        bool last;
        uint8_t data[kBeatBytes];
    };

    void take_beat() {
        const int64_t due = cable.cycle_of(cable.send(run.cycle, kBeatBytes));
        Beat& beat = beats.emplace_back(Beat{due, bool(in.last.get()), {}});
        std::memcpy(beat.data, in.data.bytes, kBeatBytes);
        if (!run.started()) return;  // the links come up on a clean line
        bit_errors += cable.damage(beat.data, kBeatBytes);
        flits += beat.last;
    }

    void deliver() {
        outage.step();
        const bool arrives = !beats.empty() && beats.front().due <= run.cycle;
        out.valid.set(arrives && !outage.loses(beats.front().last));
        if (!arrives) return;
        std::memcpy(out.data.bytes, beats.front().data, kBeatBytes);
        out.last.set(beats.front().last);
        beats.pop_front();
    }

    Run& run;
    Cable cable;
    Outage outage;
    const bool from_xpu;
    const Pins in, out;
    const Pin ready;

    std::deque<Beat> beats;
    int64_t flits = 0, bit_errors = 0;
};
