// One direction of an Ethernet link, from one MAC's PHY side to the other's.
#pragma once

#include <deque>

#include "agent.h"
#include "cable.h"
#include "outage.h"
#include "transaction_port.h"

struct FramePins : StreamPins {
    using StreamPins::StreamPins;
    const Pin data = find("tdata"), keep = find("tkeep"), last = find("tlast"), bad = find("tuser");
};

struct OrderedSetPins : StreamPins {
    using StreamPins::StreamPins;
    const Pin data = find("tdata");
};

class EthernetWire : public Agent {
public:
    // `source` and `sink` lead the names of the pins, as in `xpu0.m` and `switch.s00`.
    EthernetWire(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          source(line.text("source")),
          cable(line),
          outage(run, circuit, line),
          frame_delay_ticks(line.integer("frame_delay_ticks")),
          frame_spacing_ticks(line.integer("frame_spacing_ticks")),
          numbered(line.integer("numbered")),
          short_gap(line.integer("short_gap")),
          from_xpu(line.integer("from_xpu")),
          capture(line.integer("capture")),
          frames_in(circuit, source + "_phy"),
          frames_out(circuit, line.text("sink") + "_phy"),
          sets_in(circuit, source + "_ctl"),
          sets_out(circuit, line.text("sink") + "_ctl"),
          frames_ready(frames_in.find("tready")),
          sets_ready(sets_in.find("tready")),
          preamble_in(numbered ? frames_in.find("preamble") : Pin{}),
          preamble_out(numbered ? frames_out.find("preamble") : Pin{}),
          lanes(frames_in.data.width / 8) {}

    void step() override {
        sets_ready.set(cable.has_room(run.cycle) && set_may_go());
        if (sets_ready.get() && sets_in.valid.get()) take_set();
        frames_ready.set(cable.has_room(run.cycle) && frame_may_go());
        if (frames_ready.get() && frames_in.valid.get()) {
            take_beat();
        } else if (frame_bytes && cable.idles_in(run.cycle)) {
            throw std::runtime_error(
                sentence("a frame ran dry on ", frames_in.name, " after ", frame_bytes, " bytes"));
        }
        deliver();
    }

    void finish() override {
        run.totals["bit_errors"] += bit_errors;
        run.totals["frames"] += from_xpu ? frames : 0;
    }

private:
    static constexpr int kPreambleBytes = 8, kGapBytes = 12, kBlockBytes = 8, kSetBytes = 8;
    static constexpr int kSetSpacing = 400, kSetFreeHead = 256, kSetSpacingInFrame = 2048;

    struct Beat {
        int64_t due;
        uint64_t keep, preamble;
        bool last, bad;
        uint8_t data[64];
    };

    struct OrderedSet {
        int64_t due;
        uint64_t data;
    };

    bool set_may_go() const {
        return cable.next_start(run.cycle) >= next_set_tick &&
               (!frame_bytes || frame_bytes >= next_set_byte);
    }

    bool frame_may_go() const {
        return frame_bytes || cable.next_start(run.cycle) >= next_frame_tick;
    }

    void take_set() {
        next_set_tick = cable.next_start(run.cycle) + kSetSpacing * cable.byte_ticks;
        next_set_byte = frame_bytes + kSetSpacingInFrame;
        OrderedSet set{cable.cycle_of(cable.send(run.cycle, kSetBytes)), sets_in.data.get()};
        if (!damage(reinterpret_cast<uint8_t*>(&set.data), kSetBytes)) sets.push_back(set);
    }

    void take_beat() {
        Beat beat{};
        beat.keep = frames_in.keep.get();
        beat.last = frames_in.last.get();
        beat.bad = frames_in.bad.get();
        const int size = __builtin_popcountll(beat.keep);
        if (beat.last ? !size || beat.keep & (beat.keep + 1) : size != lanes) {
            throw std::runtime_error(sentence("a frame on ", frames_in.name, " has a hole"));
        }
        if (!frame_bytes) start_frame(beat);
        std::memcpy(beat.data, frames_in.data.bytes, lanes);
        if (capture) captured.insert(captured.end(), beat.data, beat.data + size);
        damage(beat.data, size);
        beat.due = cable.cycle_of(cable.send(run.cycle, size) + frame_delay_ticks);
        if (!unframed) beats.push_back(beat);
        frame_bytes += size;
        if (beat.last) end_frame();
    }

    void start_frame(Beat& first) {
        // A frame waits for a clock edge, and the next makes up for that.
        const int64_t earliest = cable.next_start(run.cycle) - cable.cycle_ticks;
        next_frame_tick = std::max(next_frame_tick, earliest) + frame_spacing_ticks;
        cable.send(run.cycle, kPreambleBytes);
        frame_tick = cable.next_start(run.cycle);
        next_set_byte = kSetFreeHead;
        if (!numbered) return;
        // No CRC covers the number. A PCS turns a block that was hit into error characters, and
        // then the receiver never sees the frame start.
        first.preamble = preamble_in.get();
        uint8_t block[kPreambleBytes] = {};
        unframed = damage(block, kPreambleBytes);
    }

    void end_frame() {
        // The reduced gap is the terminate symbol, and idles up to the next block.
        cable.send(run.cycle, short_gap ? kBlockBytes - frame_bytes % kBlockBytes : kGapBytes);
        if (capture) {
            const uint64_t data = run.seen.append(captured.data(), captured.size());
            run.frames.append(Frame{double(frame_tick) / cable.cycle_ticks, data, captured.size()});
            captured.clear();
        }
        frame_bytes = 0;
        frames++;
    }

    // The links come up on a clean line.
    int damage(uint8_t* bytes, int size) {
        const int flipped = run.started() ? cable.damage(bytes, size) : 0;
        bit_errors += flipped;
        return flipped;
    }

    void deliver() {
        outage.step();
        const bool set_arrives = !sets.empty() && sets.front().due <= run.cycle;
        sets_out.valid.set(set_arrives && !outage.is_down());
        if (set_arrives) {
            sets_out.data.set(sets.front().data);
            sets.pop_front();
        }
        const bool beat_arrives = !beats.empty() && beats.front().due <= run.cycle;
        frames_out.valid.set(beat_arrives && !outage.loses(beats.front().last));
        if (beat_arrives) {
            const Beat& beat = beats.front();
            std::memcpy(frames_out.data.bytes, beat.data, lanes);
            frames_out.keep.set(beat.keep);
            frames_out.last.set(beat.last);
            frames_out.bad.set(beat.bad);
            if (numbered) preamble_out.set(beat.preamble);
            beats.pop_front();
        }
    }

    Run& run;
    const std::string source;
    Cable cable;
    Outage outage;
    const int64_t frame_delay_ticks;  // more delay, which ordered sets do not see
    const int64_t frame_spacing_ticks;  // the least, from one frame's start to the next
    const bool numbered;  // the preamble carries link retry's sequence number
    const bool short_gap, from_xpu, capture;
    const FramePins frames_in, frames_out;
    const OrderedSetPins sets_in, sets_out;
    const Pin frames_ready, sets_ready, preamble_in, preamble_out;
    const int lanes;

    std::deque<Beat> beats;
    std::deque<OrderedSet> sets;
    int64_t frame_bytes = 0;  // of the frame that is leaving
    bool unframed = false;    // its preamble was hit
    int64_t frame_tick = 0, next_frame_tick = 0, next_set_tick = 0, next_set_byte = 0;
    std::vector<uint8_t> captured;
    int64_t frames = 0, bit_errors = 0;
};
