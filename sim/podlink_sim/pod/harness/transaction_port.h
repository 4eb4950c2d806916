// The pins of the transaction port, and how a transaction lies in its beats.
#pragma once

#include "circuit.h"
#include "records.h"

// Finds the pins of one stream, such as `xpu0.s_req`.
struct StreamPins {
    StreamPins(const Circuit& circuit, const std::string& name) : circuit(circuit), name(name) {}
    Pin find(const char* field) const { return circuit.pin(name + "_" + field); }

    const Circuit& circuit;
    const std::string name;
    const Pin valid = find("tvalid");
};

struct RequestPins : StreamPins {
    using StreamPins::StreamPins;
    const Pin ready = find("tready"), data = find("tdata"), strobe = find("tstrb");
    const Pin last = find("tlast"), op = find("op"), peer = find("peer"), tag = find("tag");
    const Pin address = find("address"), size = find("size"), atomic = find("atomic");
    const Pin is_signed = find("signed"), poison = find("poison");
};

struct ResponsePins : StreamPins {
    using StreamPins::StreamPins;
    const Pin ready = find("tready"), data = find("tdata"), last = find("tlast");
    const Pin peer = find("peer"), tag = find("tag"), status = find("status");
    const Pin has_data = find("has_data");
};

// A port is named with `*` for the direction of each of its streams: `xpu0.*`, or `rails0.*01`.
inline std::string stream_name(std::string port, char direction, const char* kind) {
    port[port.find('*')] = direction;
    return port + "_" + kind;
}

constexpr int kTags = 2048;
constexpr int kOk = 0, kPoisoned = 5;

inline bool returns_data(int op) { return op == kRead || op == kFetch; }
inline int operand_count(int atomic) { return atomic >= 0x0D ? 2 : 1; }

// Where `size` bytes at `address` lie, in beats of `lanes` bytes.
struct Span {
    Span() = default;
    Span(uint64_t address, int size, int lanes)
        : lane(address % lanes), beats((lane + size + lanes - 1) / lanes) {}

    int request_beats(int op, int atomic) const {
        return op == kRead ? 1 : op == kWrite ? beats : operand_count(atomic);
    }
    int response_beats(int op) const { return returns_data(op) ? beats : 1; }

    int lane = 0;  // of the first byte
    int beats = 0;
};
