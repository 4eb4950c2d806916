// SplitMix64. Unlike the standard library's distributions, it is the same on every machine.
#pragma once

#include <cmath>
#include <cstdint>

class Random {
public:
    explicit Random(uint64_t seed) : state(seed) {}

    uint64_t next() {
        uint64_t z = state += 0x9E3779B97F4A7C15;
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
        z = (z ^ z >> 27) * 0x94D049BB133111EB;
        return z ^ z >> 31;
    }

    // How many trials fail before the first that succeeds, if each does with this probability.
    int64_t failures(double probability) {
        constexpr double kNever = 4e18;
        if (probability <= 0) return kNever;
        const double uniform = std::ldexp((next() >> 11) + 1, -53);
        return std::fmin(std::log(uniform) / std::log1p(-probability), kNever);
    }

private:
    uint64_t state;
};
