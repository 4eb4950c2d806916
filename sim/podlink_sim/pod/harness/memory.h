// An XPU's memory. Each of its ports takes a beat and gives a beat in every cycle.
//
// A request takes effect with its last beat. The response is ready a cycle later, plus the
// latency, plus a seeded share of the jitter, so with jitter responses overtake each other.
#pragma once

#include <deque>

#include "atomics.h"
#include "gates.h"
#include "random.h"
#include "transaction_port.h"

class MemoryPort {
public:
    MemoryPort(Run& run, const Circuit& circuit, const Line& line, const std::string& port,
               Storage& storage, Random& random)
        : run(run),
          xpu(line.integer("xpu")),
          latency(line.integer("latency")),
          jitter(line.integer("jitter")),
          req(circuit, stream_name(port, 'm', "req")),
          rsp(circuit, stream_name(port, 's', "rsp")),
          lanes(req.data.width / 8),
          storage(storage),
          random(random) {
        req.ready.set(1);
    }

    void step() {
        answer();
        if (req.valid.get()) take();
    }

    bool waits() const { return rsp.valid.get(); }

    std::string waits_for() const {
        return sentence("XPU ", xpu, "'s memory waits for its endpoint to take a response to XPU ",
                        rsp.peer.get());
    }

private:
    struct Response {
        uint64_t peer, tag, status;
        bool has_data;
        int beats;
        uint8_t data[kBlockBytes];
    };

    void take() {
        const Execution request{req.address.get(), 0, uint16_t(req.peer.get()), uint16_t(xpu),
                                uint32_t(req.size.get()), uint8_t(req.op.get()),
                                uint8_t(req.atomic.get()), uint8_t(req.is_signed.get())};
        const Span span(request.address, request.size, lanes);
        const bool last = beats_taken + 1 >= span.request_beats(request.op, request.atomic);
        if (!is_legal(request) || req.last.get() != last) {
            throw std::runtime_error(sentence("XPU ", xpu, "'s memory got a request whose size, ",
                                              request.size, ", does not fit its address, 0x",
                                              std::hex, request.address, ", or its beats"));
        }
        std::memcpy(payload + beats_taken * lanes, req.data.bytes, lanes);
        strobes[beats_taken] = req.strobe.get();
        beats_taken = last ? 0 : beats_taken + 1;
        if (last) execute(request, span);
    }

    static bool is_legal(const Execution& request) {
        const int size = request.size;
        if (size < 1 || request.address % kBlockBytes + size > kBlockBytes) return false;
        if (request.op == kRead || request.op == kWrite) return true;
        return size <= 8 && !(size & (size - 1)) && request.address % size == 0;
    }

    void execute(const Execution& request, Span span) {
        const int64_t due = run.cycle + 1 + latency + random.next() % (jitter + 1);
        Response& response = responses.emplace(due, Response{})->second;
        response.peer = request.xpu;
        response.tag = req.tag.get();
        response.has_data = returns_data(request.op);
        response.beats = span.response_beats(request.op);
        run.last_event = run.cycle;
        if (req.poison.get()) {
            response.status = kPoisoned;
            return;
        }
        if (response.has_data) {
            const uint8_t* const beats = storage.readable(request.address - span.lane);
            std::memcpy(response.data, beats, span.beats * lanes);
        }
        if (request.op == kRead) {
            record(request, payload, 0);
        } else if (request.op == kWrite) {
            write(request, span);
        } else {
            modify(request, span);
        }
    }

    // Stores and records each run of strobes by itself, as a fabric without strobes delivers it.
    void write(Execution run_of_bytes, Span span) {
        const uint64_t base = run_of_bytes.address - span.lane;
        const int end = span.beats * lanes;
        const int shift = __builtin_ctz(lanes);
        const auto stores = [&](int at) { return strobes[at >> shift] >> (at & (lanes - 1)) & 1; };
        for (int at = 0; at < end; at++) {
            const int from = at;
            while (at < end && stores(at)) at++;
            if (at == from) continue;
            run_of_bytes.address = base + from;
            run_of_bytes.size = at - from;
            std::memcpy(storage.writable(base + from), payload + from, at - from);
            record(run_of_bytes, payload + from, at - from);
            run.gates->written(xpu, base + from, at - from, run.cycle + 1 + latency);
        }
    }

    void modify(const Execution& request, Span span) {
        const int size = request.size, count = operand_count(request.atomic);
        uint8_t operands[16];
        for (int n = 0; n < count; n++) {
            std::memcpy(operands + n * size, payload + n * lanes + span.lane, size);
        }
        uint8_t* const element = storage.writable(request.address);
        uint64_t old = 0, x = 0, c = 0;
        std::memcpy(&old, element, size);
        std::memcpy(&c, operands, size);
        std::memcpy(&x, operands + (count - 1) * size, size);
        const uint64_t result = atomic_result(request.atomic, size, request.is_signed, old, x, c);
        std::memcpy(element, &result, size);
        record(request, operands, count * size);
    }

    void record(Execution execution, const uint8_t* data, int size) {
        execution.data = run.seen.append(data, size);
        run.executions.append(execution);
    }

    void answer() {
        const bool valid = !responses.empty() && responses.begin()->first <= run.cycle;
        rsp.valid.set(valid);
        if (!valid) return;
        // Whatever is added from now on is due later, so the first stays first until it is gone.
        const Response& response = responses.begin()->second;
        const bool last = beats_sent + 1 == response.beats;
        rsp.peer.set(response.peer);
        rsp.tag.set(response.tag);
        rsp.status.set(response.status);
        rsp.has_data.set(response.has_data);
        rsp.last.set(last);
        std::memcpy(rsp.data.bytes, response.data + beats_sent * lanes, lanes);
        if (!rsp.ready.get()) return;
        beats_sent = last ? 0 : beats_sent + 1;
        if (last) responses.erase(responses.begin());
    }

    Run& run;
    const int xpu;
    const int64_t latency, jitter;  // cycles
    const RequestPins req;
    const ResponsePins rsp;
    const int lanes;
    Storage& storage;
    Random& random;

    int beats_taken = 0, beats_sent = 0;
    uint8_t payload[kBlockBytes];
    uint64_t strobes[kBlockBytes];
    std::multimap<int64_t, Response> responses;  // by the cycle in which each is due
};

class Memory : public Agent {
public:
    Memory(Run& run, const Circuit& circuit, const Line& line)
        : storage(run, line.integer("xpu"), line.integer("background")),
          random(line.integer("seed")) {
        for (const std::string& port : line.list("ports")) {
            ports.emplace_back(run, circuit, line, port, storage, random);
        }
    }

    void step() override {
        for (MemoryPort& port : ports) port.step();
    }

    bool waits() const override { return !waits_for().empty(); }

    std::string waits_for() const override {
        for (const MemoryPort& port : ports) {
            if (port.waits()) return port.waits_for();
        }
        return "";
    }

    void finish() override { storage.dump(); }

private:
    Storage storage;
    Random random;
    std::deque<MemoryPort> ports;
};
