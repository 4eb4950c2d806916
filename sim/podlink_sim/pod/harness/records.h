// The records that Python and the harness exchange. records.py mirrors and explains them.
#pragma once

#include <cstdint>

constexpr int kBlockBytes = 256;
constexpr int kAddressBits = 57;

enum Op : uint8_t { kRead, kWrite, kAtomic, kFetch };

struct Request {
    uint64_t address, data;
    uint16_t xpu, target;
    uint32_t size;
    uint8_t op, atomic, is_signed, chase, hole_start, hole_size;
    uint64_t source;
    uint32_t gate, opens;
};

struct Gate {
    uint64_t own, parts, sum;
    uint32_t size;
    uint16_t xpu, senders;
};

struct Outcome {
    int64_t issued = -1, done = -1;
    uint64_t data = 0, status = 0;
};

struct Execution {
    uint64_t address, data;
    uint16_t xpu, target;
    uint32_t size;
    uint8_t op, atomic, is_signed;
};

struct Extent {
    uint64_t address, data;
    uint32_t target, size;
};

struct Frame {
    double cycle;
    uint64_t data, size;
};

struct Flit {
    int64_t cycle;
    uint64_t data;
    uint32_t tap;
    uint16_t marks, first;
};

static_assert(sizeof(Request) == 48 && sizeof(Gate) == 32);
static_assert(sizeof(Outcome) == 32 && sizeof(Execution) == 32);
static_assert(sizeof(Extent) == 24 && sizeof(Frame) == 24 && sizeof(Flit) == 24);
