// What one direction of any link does to bytes: it takes time, and flips bits.
#pragma once

#include <algorithm>

#include "line.h"
#include "random.h"

// Time is counted in ticks, of which both a cycle and a byte last a whole number, so that no
// fraction of either is ever rounded away.
class Cable {
public:
    explicit Cable(const Line& line)
        : cycle_ticks(line.integer("cycle_ticks")),
          byte_ticks(line.integer("byte_ticks")),
          delay_ticks(line.integer("delay_ticks")),
          error_rate(line.real("bit_error_rate")),
          random(line.integer("seed")),
          good_bits(random.failures(error_rate)) {}

    // When a byte that is handed over in `cycle` would start to leave.
    int64_t next_start(int64_t cycle) const { return std::max(busy_until, cycle * cycle_ticks); }

    // Whether the line falls idle before `cycle` ends, unless it is given more.
    bool idles_in(int64_t cycle) const { return busy_until < (cycle + 1) * cycle_ticks; }

    // Whether it takes more in `cycle`. Like a MAC it buffers a cycle ahead; otherwise a short
    // last beat would leave the line idle for the rest of its cycle.
    bool has_room(int64_t cycle) const { return idles_in(cycle + 1); }

    // Occupies the line with `size` bytes, and returns the tick at which the last has arrived.
    int64_t send(int64_t cycle, int size) {
        busy_until = next_start(cycle) + size * byte_ticks;
        return busy_until + delay_ticks;
    }

    // The cycle whose closing edge is the first at or after `tick`.
    int64_t cycle_of(int64_t tick) const { return (tick - 1) / cycle_ticks; }

    // Flips the bits that the error rate picks, and returns how many.
    int damage(uint8_t* bytes, int size) {
        int flipped = 0;
        for (; good_bits < 8 * size; good_bits += 1 + random.failures(error_rate)) {
            bytes[good_bits / 8] ^= 1 << good_bits % 8;
            flipped++;
        }
        good_bits -= 8 * size;
        return flipped;
    }

    const int64_t cycle_ticks, byte_ticks, delay_ticks;

private:
    const double error_rate;
    Random random;
    int64_t good_bits;  // before the next error
    int64_t busy_until = 0;
};
