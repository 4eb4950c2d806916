// One direction's TL flits: offers them at one end, and checks every bit of them at the other.
#pragma once

#include <deque>

#include "agent.h"
#include "random.h"
#include "transaction_port.h"

// Its bits follow from its number, so that nothing in flight needs to be stored.
struct TlFlit {
    TlFlit(uint64_t seed, int64_t number) {
        Random random(Random(seed + number).next());
        for (uint64_t& word : data) word = random.next();
        message = random.next() & 3;
    }

    uint64_t data[8];
    uint64_t message;
};

struct TlPins : StreamPins {
    using StreamPins::StreamPins;
    const Pin data = find("tdata"), message = find("tuser");

    void show(const TlFlit& flit) const {
        std::memcpy(data.bytes, flit.data, sizeof flit.data);
        message.set(flit.message);
    }

    bool shows(const TlFlit& flit) const {
        return !std::memcmp(data.bytes, flit.data, sizeof flit.data) && message.get() == flit.message;
    }
};

class Traffic {
public:
    Traffic(const Circuit& circuit, const Line& line)
        : name(line.text("source")),
          flits(line.integer("flits")),
          in(circuit, name + ".s_tl"),
          out(circuit, line.text("sink") + ".m_tl"),
          ready(in.find("tready")),
          load(line.real("load")),
          seed(line.integer("seed")),
          gaps(seed) {}

    void step(int64_t cycle) {
        if (out.valid.get()) check(cycle);
        offer(cycle);
    }

    bool done() const { return delivered == flits; }
    bool waits() const { return in.valid.get() || sent > delivered; }

    const std::string name;
    const int64_t flits;
    int64_t sent = 0, delivered = 0;
    int64_t first_delivery = 0, last_delivery = 0;
    std::vector<int64_t> latencies;  // how many flits took each number of cycles

private:
    static constexpr int kSearch = 6000;  // more TL flits than all sequence numbers hold

    void offer(int64_t cycle) {
        in.valid.set(sent < flits && cycle >= next_offer);
        if (!in.valid.get()) return;
        in.show(TlFlit(seed, sent));
        if (!ready.get()) return;
        taken.push_back(cycle);
        sent++;
        next_offer = cycle + 1 + gaps.failures(load);
    }

    void check(int64_t cycle) {
        if (delivered == sent || !out.shows(TlFlit(seed, delivered))) {
            throw std::runtime_error(
                sentence("from end ", name, ", after ", delivered, " good TL flits, ", stranger()));
        }
        const size_t latency = cycle - taken.front();
        taken.pop_front();
        if (latency >= latencies.size()) latencies.resize(latency + 1);
        latencies[latency]++;
        if (!delivered++) first_delivery = cycle;
        last_delivery = cycle;
    }

    std::string stranger() const {
        for (int64_t n = std::max<int64_t>(0, delivered - kSearch); n < sent; n++) {
            if (!out.shows(TlFlit(seed, n))) continue;
            if (n < delivered) return sentence("flit ", n, " came a second time");
            return sentence("flit ", n, " came in the place of flit ", delivered);
        }
        return "one came that was never sent";
    }

    const TlPins in, out;
    const Pin ready;
    const double load;
    const uint64_t seed;
    Random gaps;
    int64_t next_offer = 0;
    std::deque<int64_t> taken;  // the cycle in which each flit in flight went in
};
