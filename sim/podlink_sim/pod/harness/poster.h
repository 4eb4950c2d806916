// An XPU's driver for RDMA: posts descriptors in order, and takes completions and immediates.
//
// It puts a transfer's data in a buffer as it posts it, and uses that again once it has completed.
// With several rails it deals a transfer out in chunks, and avoids a rail that has failed a peer.
#pragma once

#include <deque>
#include <set>

#include "gates.h"
#include "transaction_port.h"

class Poster : public Agent {
public:
    Poster(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          xpu(line.integer("xpu")),
          chunk_bytes(line.integer("chunk_bytes")),
          key(line.integer("key")),
          staging(line.integer("staging")),
          bytes_per_cycle(line.real("bytes_per_cycle")),
          flights(line.integer("outstanding")) {
        for (const std::string& name : line.list("ports")) rails.emplace_back(circuit, name);
        for (size_t row = 0; row < run.requests.size(); row++) {
            if (run.requests[row].xpu == xpu) rows.push_back(row);
        }
        for (Flight& flight : flights) free.push_back(&flight);
    }

    void step() override {
        while (run.started() && is_due()) deal();
        for (Rail& rail : rails) {
            offer(rail);
            if (rail.done.valid.get()) complete(rail);
            if (rail.immediate.valid.get()) notice(rail);
        }
    }

    bool waits() const override { return in_flight() || is_gated(); }

    std::string waits_for() const override {
        if (!in_flight()) return sentence("XPU ", xpu, " waits for the data of row ", rows.front());
        return sentence("XPU ", xpu, " waits for the completion of ", in_flight(), " transfers");
    }

private:
    static constexpr uint64_t kBufferBytes = 1 << 25;

    struct Flight {
        uint32_t row, chunks, status;
        uint64_t source;
    };

    struct Chunk {
        Flight* flight;
        uint32_t offset, size;
    };

    struct Rail {
        Rail(const Circuit& circuit, const std::string& name)
            : work(circuit, stream_name(name, 's', "work")),
              done(circuit, stream_name(name, 'm', "done")),
              immediate(circuit, stream_name(name, 'm', "immediate")) {
            done.find("tready").set(1);
            immediate.find("tready").set(1);
        }

        const StreamPins work, done, immediate;
        const Pin ready = work.find("tready");
        std::deque<Chunk> waiting, posted;
        uint64_t count = 0;  // of the chunks that were posted; a tag is its low bits
        bool offered = false;
        std::set<int> failed;  // peers
    };

    size_t in_flight() const { return flights.size() - free.size(); }

    bool is_gated() const {
        return !rows.empty() && !run.gates->is_open(run.requests[rows.front()].gate);
    }

    bool is_due() const {
        return !rows.empty() && !free.empty() && !is_gated() &&
               bytes_sent <= run.now() * bytes_per_cycle;
    }

    void deal() {
        const Request& request = run.requests[rows.front()];
        Flight& flight = *free.back();
        flight = {rows.front(), 0, kOk, request.source};
        if (!request.source) {
            const uint64_t buffer = staging + (&flight - flights.data()) * kBufferBytes;
            flight.source = buffer + request.address % kBlockBytes;
            run.memories.at(xpu)->write(flight.source, run.given.data() + request.data, request.size);
        }
        const uint32_t most = rails.size() > 1 ? chunk_bytes : request.size;
        for (uint32_t offset = 0; offset < request.size; offset += most, flight.chunks++) {
            const Chunk chunk{&flight, offset, std::min(most, request.size - offset)};
            next_rail(request.target).waiting.push_back(chunk);
        }
        free.pop_back();
        rows.pop_front();
        bytes_sent += request.size;
        run.last_event = run.cycle;
    }

    Rail& next_rail(int peer) {
        for (size_t tries = 0; tries < rails.size(); tries++) {
            turn = (turn + 1) % rails.size();
            if (!rails[turn].failed.count(peer)) break;
        }
        return rails[turn];
    }

    void offer(Rail& rail) {
        rail.work.valid.set(!rail.waiting.empty());
        if (rail.waiting.empty()) return;
        const Chunk chunk = rail.waiting.front();
        if (!rail.offered) describe(rail, chunk);
        rail.offered = !rail.ready.get();
        if (rail.offered) return;
        Outcome& outcome = run.outcomes[chunk.flight->row];
        if (outcome.issued < 0) outcome.issued = run.now();
        rail.posted.push_back(chunk);
        rail.waiting.pop_front();
        rail.count++;
    }

    void describe(const Rail& rail, const Chunk& chunk) const {
        const Request& request = run.requests[chunk.flight->row];
        rail.work.find("peer").set(request.target);
        rail.work.find("tag").set(rail.count);
        rail.work.find("local_address").set(chunk.flight->source + chunk.offset);
        rail.work.find("remote_address").set(request.address + chunk.offset);
        rail.work.find("length").set(chunk.size);
        rail.work.find("key").set(key);
        rail.work.find("has_immediate").set(request.opens != 0);
        rail.work.find("immediate").set(chunk.flight->row);
    }

    void complete(Rail& rail) {
        const uint64_t oldest = (rail.count - rail.posted.size()) % kTags;
        if (rail.posted.empty() || rail.done.find("tag").get() != oldest) {
            throw std::runtime_error(sentence("XPU ", xpu, " got a completion out of order"));
        }
        Flight& flight = *rail.posted.front().flight;
        rail.posted.pop_front();
        run.last_event = run.cycle;
        if (const uint32_t status = rail.done.find("status").get(); status != kOk) {
            flight.status = status;
            rail.failed.insert(run.requests[flight.row].target);
        }
        if (--flight.chunks) return;
        run.outcomes[flight.row].done = run.now();
        run.outcomes[flight.row].status = flight.status;
        run.finished++;
        free.push_back(&flight);
    }

    void notice(const Rail& rail) {
        const uint64_t row = rail.immediate.find("value").get();
        const bool known = row < run.requests.size() && run.requests[row].target == xpu;
        if (!known || !run.requests[row].opens || !noticed.insert(row).second) {
            throw std::runtime_error(sentence("XPU ", xpu, " got an immediate that was not due"));
        }
        run.gates->arrive(run.requests[row].opens, run.requests[row].size, run.cycle);
    }

    Run& run;
    const int xpu;
    const uint32_t chunk_bytes, key;
    const uint64_t staging;  // where its buffers are
    const double bytes_per_cycle;
    std::deque<Rail> rails;
    size_t turn = 0;

    std::deque<uint32_t> rows;  // still to post
    std::vector<Flight> flights;
    std::vector<Flight*> free;
    std::set<uint32_t> noticed;
    int64_t bytes_sent = 0;
};
