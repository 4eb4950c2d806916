// An XPU's issue logic: offers its requests in order, and takes every response at once.
#pragma once

#include <algorithm>
#include <deque>

#include "agent.h"
#include "random.h"
#include "transaction_port.h"

class Issuer : public Agent {
public:
    Issuer(Run& run, const Circuit& circuit, const Line& line)
        : run(run),
          xpu(line.integer("xpu")),
          limit(line.integer("outstanding")),
          bytes_per_cycle(line.real("bytes_per_cycle")),
          req(circuit, line.text("port") + ".s_req"),
          rsp(circuit, line.text("port") + ".m_rsp"),
          lanes(req.data.width / 8),
          noise(xpu) {
        for (size_t row = 0; row < run.requests.size(); row++) {
            if (run.requests[row].xpu == xpu) rows.push_back(row);
        }
        for (int tag = 0; tag < kTags; tag++) free_tags.push_back(tag);
        rsp.ready.set(1);
    }

    void step() override {
        // Issuing first makes a freed tag, or a returned pointer, serve from the next cycle.
        if (!offered && run.started() && is_due()) prepare();
        req.valid.set(offered);
        if (offered) offer();
        if (rsp.valid.get()) take();
    }

    bool waits() const override { return in_flight() > 0; }

    std::string waits_for() const override {
        const Flight* oldest = nullptr;
        for (const Flight& flight : flights) {
            if (flight.active && (!oldest || flight.row < oldest->row)) oldest = &flight;
        }
        const int sent = in_flight() - offered;
        const std::string responses = sentence(sent, sent == 1 ? " response" : " responses",
                                               ", the oldest to ", describe(*oldest));
        if (!offered) return sentence("XPU ", xpu, " waits for ", responses);
        return sentence("XPU ", xpu, " waits for its endpoint to take ",
                        describe(flights[req.tag.get()]), sent ? ", and for " + responses : "");
    }

private:
    struct Flight {
        bool active = false;
        uint32_t row = 0;
        Request request{};  // as sent, which in a pointer chase follows the last response
    };

    int in_flight() const { return kTags - free_tags.size(); }

    bool is_due() const {
        return !rows.empty() && in_flight() < limit && bytes_sent <= run.now() * bytes_per_cycle;
    }

    void prepare() {
        const int tag = free_tags.front();
        flights[tag] = {true, rows.front(), run.requests[rows.front()]};
        free_tags.pop_front();
        rows.pop_front();
        Request& request = flights[tag].request;
        if (request.chase && has_pointer) {
            request.target = pointer >> kAddressBits;
            request.address = pointer & ((uint64_t{1} << kAddressBits) - 1);
        }
        req.tag.set(tag);
        req.op.set(request.op);
        req.peer.set(request.target);
        req.address.set(request.address);
        req.size.set(request.size);
        req.atomic.set(request.atomic);
        req.is_signed.set(request.is_signed);
        lay_out(request);
        bytes_sent += request.size;
        offered = true;
        beats_sent = 0;
        run.last_event = run.cycle;
    }

    // Fills the beats of a request. Lanes that it does not use carry noise.
    void lay_out(const Request& request) {
        const Span span(request.address, request.size, lanes);
        beats = span.request_beats(request.op, request.atomic);
        for (int at = 0; at < beats * lanes; at += 8) {
            const uint64_t word = noise.next();
            std::memcpy(payload + at, &word, 8);
        }
        std::fill_n(strobes, beats, 0);
        const uint8_t* const data = run.given.data() + request.data;
        if (request.op == kWrite) {
            const int resume = request.hole_start + request.hole_size;
            enable(span.lane, data, request.hole_start);
            enable(span.lane + resume, data + resume, request.size - resume);
        } else if (request.op != kRead) {
            for (int n = 0; n < beats; n++) {
                std::memcpy(payload + n * lanes + span.lane, data + n * request.size, request.size);
            }
        }
    }

    void enable(int at, const uint8_t* data, int size) {
        std::memcpy(payload + at, data, size);
        for (int count; size > 0; at += count, size -= count) {
            count = std::min(size, lanes - at % lanes);
            strobes[at / lanes] |= ~uint64_t{0} >> (64 - count) << at % lanes;
        }
    }

    void offer() {
        std::memcpy(req.data.bytes, payload + beats_sent * lanes, lanes);
        req.strobe.set(strobes[beats_sent]);
        req.last.set(beats_sent == beats - 1);
        if (!req.ready.get()) return;
        if (beats_sent == 0) run.outcomes[flights[req.tag.get()].row].issued = run.now();
        offered = ++beats_sent < beats;
        run.last_event = run.cycle;
    }

    void take() {
        const int tag = rsp.tag.get();
        Flight& flight = flights[tag];
        if (!flight.active || (offered && tag == int(req.tag.get()))) {
            throw std::runtime_error(
                sentence("XPU ", xpu, " got a response with tag ", tag, ", which is not in flight"));
        }
        const Request& request = flight.request;
        const Span span(request.address, request.size, lanes);
        const bool last = beats_taken + 1 == span.response_beats(request.op);
        if (rsp.last.get() != last || rsp.peer.get() != request.target ||
            rsp.has_data.get() != returns_data(request.op) || (beats_taken && tag != taken_tag)) {
            throw std::runtime_error(sentence("XPU ", xpu, " got a response whose peer or beats "
                                              "do not fit ", describe(flight)));
        }
        std::memcpy(returned + beats_taken * lanes, rsp.data.bytes, lanes);
        beats_taken = last ? 0 : beats_taken + 1;
        taken_tag = tag;
        if (!last) return;
        complete(flight, returned + span.lane);
        flight.active = false;
        free_tags.push_back(tag);
    }

    void complete(const Flight& flight, const uint8_t* data) {
        Outcome& outcome = run.outcomes[flight.row];
        outcome.done = run.now();
        outcome.status = rsp.status.get();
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
    const RequestPins req;
    const ResponsePins rsp;
    const int lanes;
    Random noise;

    std::deque<uint32_t> rows;  // still to issue
    std::deque<int> free_tags;
    Flight flights[kTags];
    int64_t bytes_sent = 0;

    bool offered = false;
    int beats = 0, beats_sent = 0;
    uint8_t payload[kBlockBytes];
    uint64_t strobes[kBlockBytes];

    int beats_taken = 0, taken_tag = 0;
    uint8_t returned[kBlockBytes];
    bool has_pointer = false;
    uint64_t pointer = 0;
};
