// One direction of a UALink data link: it delays beats, and flips runs of bits.
#pragma once

#include <deque>
#include <utility>

#include "random.h"
#include "transaction_port.h"

constexpr int kBeatBytes = 64, kFlitBeats = 10;

struct PhyPins : StreamPins {
    using StreamPins::StreamPins;
    const Pin data = find("tdata"), last = find("tlast");
};

class FlitWire {
public:
    FlitWire(const Circuit& circuit, const Line& line)
        : in(circuit, line.text("source") + ".m_phy"),
          out(circuit, line.text("sink") + ".s_phy"),
          ready(in.find("tready")),
          mark(out.find("tuser")),
          delay(line.integer("delay")),
          burst(line.integer("burst")),
          burst_rate(line.real("burst_rate")),
          marks(line.integer("fec_marks")),
          control_period(line.integer("control_period")),
          random(line.integer("seed")),
          good_bits(random.failures(burst_rate)) {}

    void step(int64_t cycle) {
        ready.set(!control_cycles);
        if (control_cycles) {
            control_cycles--;
        } else if (in.valid.get()) {
            take_beat(cycle);
        }
        const bool arrives = !beats.empty() && beats.front().due == cycle;
        out.valid.set(arrives);
        if (!arrives) return;
        std::memcpy(out.data.bytes, beats.front().data, kBeatBytes);
        out.last.set(beats.front().last);
        mark.set(beats.front().marked);
        beats.pop_front();
    }

    int64_t flits = 0, damaged_flits = 0, bit_errors = 0;

private:
    struct Beat {
        int64_t due;
        bool last, marked;
        uint8_t data[kBeatBytes];
    };

    void take_beat(int64_t cycle) {
        Beat& beat = beats.emplace_back(Beat{cycle + delay, bool(in.last.get())});
        std::memcpy(beat.data, in.data.bytes, kBeatBytes);
        damage(beat.data);
        if (!beat.last) return;
        beat.marked = damaged && marks;
        damaged_flits += std::exchange(damaged, false);
        flits++;
        if (control_period && flits % (control_period - 1) == 0) control_cycles = kFlitBeats;
    }

    // Good bits and bursts take turns.
    void damage(uint8_t* data) {
        for (int64_t bit = 0; bit < 8 * kBeatBytes; bit++) {
            const int64_t skipped = std::min(good_bits, 8 * kBeatBytes - bit);
            good_bits -= skipped;
            if ((bit += skipped) == 8 * kBeatBytes) return;
            data[bit / 8] ^= 1 << bit % 8;
            damaged = true;
            if (++bit_errors % burst == 0) good_bits = random.failures(burst_rate);
        }
    }

    const PhyPins in, out;
    const Pin ready, mark;
    const int64_t delay, burst;
    const double burst_rate;  // the chance that a burst starts at a bit that is in none
    const bool marks;
    const int64_t control_period;  // flit times; 0 for no control flits
    Random random;
    int64_t good_bits;  // before the next burst
    bool damaged = false;
    int control_cycles = 0;
    std::deque<Beat> beats;
};
