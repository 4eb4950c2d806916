// Offers one request at a time on one port, a beat in each cycle.
#pragma once

#include <algorithm>

#include "random.h"
#include "storage.h"
#include "transaction_port.h"

class Sender {
public:
    Sender(const Run& run, const Circuit& circuit, const std::string& name, uint64_t seed)
        : run(run), req(circuit, name), lanes(req.data.width / 8), noise(seed) {}

    bool busy() const { return offered; }
    int tag() const { return req.tag.get(); }

    void load(const Request& request, int tag) {
        req.tag.set(tag);
        req.op.set(request.op);
        req.peer.set(request.target);
        req.address.set(request.address);
        req.size.set(request.size);
        req.atomic.set(request.atomic);
        req.is_signed.set(request.is_signed);
        lay_out(request);
        offered = true;
        beats_sent = 0;
    }

    // Returns the number of the beat that is taken in this cycle, or -1.
    int step() {
        req.valid.set(offered);
        if (!offered) return -1;
        std::memcpy(req.data.bytes, payload + beats_sent * lanes, lanes);
        req.strobe.set(strobes[beats_sent]);
        req.last.set(beats_sent == beats - 1);
        if (!req.ready.get()) return -1;
        offered = beats_sent + 1 < beats;
        return beats_sent++;
    }

private:
    // Fills the beats of a request. Lanes that it does not use carry noise.
    void lay_out(const Request& request) {
        const Span span(request.address, request.size, lanes);
        beats = span.request_beats(request.op, request.atomic);
        for (int at = 0; at < beats * lanes; at += 8) {
            const uint64_t word = noise.next();
            std::memcpy(payload + at, &word, 8);
        }
        std::fill_n(strobes, beats, 0);
        const uint8_t* const data = request.source
                                        ? run.memories.at(request.xpu)->readable(request.source)
                                        : run.given.data() + request.data;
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

    const Run& run;
    const RequestPins req;
    const int lanes;
    Random noise;

    bool offered = false;
    int beats = 0, beats_sent = 0;
    uint8_t payload[kBlockBytes];
    uint64_t strobes[kBlockBytes];
};
