// An XPU's issue logic: offers its requests in order, and takes every response at once.
//
// With several ports, a request takes any that is free. If its block has a request in flight, it
// waits for that one's port, since only a port keeps order.
#pragma once

#include <deque>
#include <unordered_map>

#include "gates.h"
#include "sender.h"

class Issuer : public Agent {
public:
    Issuer(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          xpu(line.integer("xpu")),
          limit(line.integer("outstanding")),
          bytes_per_cycle(line.real("bytes_per_cycle")) {
        for (const std::string& name : line.list("ports")) {
            ports.push_back({{run, circuit, stream_name(name, 's', "req"), uint64_t(xpu)},
                             {circuit, stream_name(name, 'm', "rsp")}});
            ports.back().rsp.ready.set(1);
        }
        for (size_t row = 0; row < run.requests.size(); row++) {
            if (run.requests[row].xpu == xpu) rows.push_back(row);
        }
        for (int tag = 0; tag < kTags; tag++) free_tags.push_back(tag);
    }

    void step() override {
        // Issuing first makes a freed tag, or a returned pointer, serve from the next cycle.
        while (run.started() && is_due()) {
            Port* const port = choose(run.requests[rows.front()]);
            if (!port) break;
            prepare(*port);
        }
        for (Port& port : ports) {
            const int beat = port.sender.step();
            if (beat == 0) run.outcomes[flights[port.sender.tag()].row].issued = run.now();
            if (beat >= 0) run.last_event = run.cycle;
            if (port.rsp.valid.get()) take(port);
        }
    }

    bool waits() const override { return in_flight() || is_gated(); }

    std::string waits_for() const override {
        if (!in_flight()) return sentence("XPU ", xpu, " waits for the data of row ", rows.front());
        const Flight *oldest = nullptr, *offered = nullptr;
        for (const Flight& flight : flights) {
            if (flight.port && (!oldest || flight.row < oldest->row)) oldest = &flight;
        }
        int sent = in_flight();
        for (const Port& port : ports) {
            if (!port.sender.busy()) continue;
            offered = &flights[port.sender.tag()];
            sent--;
        }
        const std::string responses = sentence(sent, sent == 1 ? " response" : " responses",
                                               ", the oldest to ", describe(*oldest));
        if (!offered) return sentence("XPU ", xpu, " waits for ", responses);
        return sentence("XPU ", xpu, " waits for its endpoint to take ", describe(*offered),
                        sent ? ", and for " + responses : "");
    }

private:
    struct Port {
        Sender sender;
        const ResponsePins rsp;
        int beats_taken = 0, taken_tag = 0;
        uint8_t returned[kBlockBytes] = {};
    };

    struct Flight {
        Port* port = nullptr;  // null unless the tag is in use
        uint32_t row = 0;
        Request request{};  // as sent, which in a pointer chase follows the last response
    };

    struct Use {
        Port* port;
        int requests;
    };

    int in_flight() const { return kTags - free_tags.size(); }

    bool is_gated() const {
        return !rows.empty() && !run.gates->is_open(run.requests[rows.front()].gate);
    }

    bool is_due() const {
        return !rows.empty() && in_flight() < limit && !is_gated() &&
               bytes_sent <= run.now() * bytes_per_cycle;
    }

    static uint64_t block_of(const Request& request) {
        return uint64_t{request.target} << (kAddressBits - 8) | request.address / kBlockBytes;
    }

    Port* choose(const Request& request) {
        if (const auto use = blocks.find(block_of(request)); use != blocks.end()) {
            return use->second.port->sender.busy() ? nullptr : use->second.port;
        }
        for (size_t tries = 0; tries < ports.size(); tries++) {
            turn = (turn + 1) % ports.size();
            if (!ports[turn].sender.busy()) return &ports[turn];
        }
        return nullptr;
    }

    void prepare(Port& port) {
        const int tag = free_tags.front();
        flights[tag] = {&port, rows.front(), run.requests[rows.front()]};
        free_tags.pop_front();
        rows.pop_front();
        Request& request = flights[tag].request;
        if (request.chase && has_pointer) {
            request.target = pointer >> kAddressBits;
            request.address = pointer & ((uint64_t{1} << kAddressBits) - 1);
        }
        if (ports.size() > 1) {
            blocks.try_emplace(block_of(request), Use{&port, 0}).first->second.requests++;
        }
        port.sender.load(request, tag);
        bytes_sent += request.size;
        run.last_event = run.cycle;
    }

    void take(Port& port) {
        const ResponsePins& rsp = port.rsp;
        const int tag = rsp.tag.get(), lanes = rsp.data.width / 8;
        Flight& flight = flights[tag];
        if (flight.port != &port || (port.sender.busy() && tag == port.sender.tag())) {
            throw std::runtime_error(
                sentence("XPU ", xpu, " got a response with tag ", tag, ", which is not in flight"));
        }
        const Request& request = flight.request;
        const Span span(request.address, request.size, lanes);
        const bool last = port.beats_taken + 1 == span.response_beats(request.op);
        if (rsp.last.get() != last || rsp.peer.get() != request.target ||
            rsp.has_data.get() != returns_data(request.op) ||
            (port.beats_taken && tag != port.taken_tag)) {
            throw std::runtime_error(sentence("XPU ", xpu, " got a response whose peer or beats "
                                              "do not fit ", describe(flight)));
        }
        std::memcpy(port.returned + port.beats_taken * lanes, rsp.data.bytes, lanes);
        port.beats_taken = last ? 0 : port.beats_taken + 1;
        port.taken_tag = tag;
        if (!last) return;
        complete(flight, rsp.status.get(), port.returned + span.lane);
        const auto use = blocks.find(block_of(request));
        if (use != blocks.end() && --use->second.requests == 0) blocks.erase(use);
        flight.port = nullptr;
        free_tags.push_back(tag);
    }

    void complete(const Flight& flight, int status, const uint8_t* data) {
        Outcome& outcome = run.outcomes[flight.row];
        outcome.done = run.now();
        outcome.status = status;
        const bool has_data = outcome.status == kOk && returns_data(flight.request.op);
        if (has_data) outcome.data = run.seen.append(data, flight.request.size);
        has_pointer = has_data && flight.request.chase;
        if (has_pointer) std::memcpy(&pointer, data, sizeof pointer);
        run.finished++;
        run.last_event = run.cycle;
    }

    static std::string describe(const Flight& flight) {
        const Request& request = flight.request;
        const char* const names[] = {"a read", "a write", "an atomic", "an atomic"};
        return sentence("row ", flight.row, " (", names[request.op], " at 0x", std::hex,
                        request.address, std::dec, " of XPU ", request.target, ")");
    }

    Run& run;
    const int xpu, limit;
    const double bytes_per_cycle;
    std::deque<Port> ports;
    size_t turn = 0;

    std::deque<uint32_t> rows;  // still to issue
    std::deque<int> free_tags;
    Flight flights[kTags];
    std::unordered_map<uint64_t, Use> blocks;  // with requests in flight, if there are several ports
    int64_t bytes_sent = 0;

    bool has_pointer = false;
    uint64_t pointer = 0;
};
