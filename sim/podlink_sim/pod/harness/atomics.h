// What the memories' atomics store.
#pragma once

#include <cstdint>
#include <stdexcept>

// The low `size` bytes of the result count. The codes are those of the transaction port.
inline uint64_t atomic_result(int op, int size, bool is_signed, uint64_t old, uint64_t x,
                              uint64_t c) {
    // With the sign bit flipped, two's complement numbers compare as unsigned ones.
    const uint64_t flip = uint64_t{is_signed} << (8 * size - 1);
    const auto less = [flip](uint64_t a, uint64_t b) { return (a ^ flip) < (b ^ flip); };
    switch (op) {
        case 0x00: return less(x, old) ? x : old;
        case 0x01: return less(old, x) ? x : old;
        case 0x02: return old + x;
        case 0x03: return old - x;
        case 0x04: return old * x;
        case 0x05: return old || x;
        case 0x06: return old && x;
        case 0x07: return old | x;
        case 0x08: return old & x;
        case 0x09: return !old != !x;
        case 0x0A: return old ^ x;
        case 0x0B: return old;
        case 0x0C: return x;
        case 0x0D: return c == old ? x : old;
        case 0x0E: return c != old ? x : old;
        case 0x0F: return !less(old, c) ? x : old;
        case 0x10: return less(c, old) ? x : old;
        case 0x11: return !less(c, old) ? x : old;
        case 0x12: return less(old, c) ? x : old;
        case 0x13: return (x & c) | (old & ~c);
    }
    throw std::runtime_error("a memory was asked for an atomic that does not exist");
}
