// Dumps every part into one VCD file, in a harness that was built for it.
#pragma once

#include <cmath>

#include "verilated.h"

#if VM_TRACE
#include "verilated_vcd_c.h"

class Waves {
public:
    static constexpr bool kEnabled = true;

    // The parts must exist already.
    Waves(VerilatedContext& context, double cycle_ps) : cycle_ps(cycle_ps) {
        context.trace(&file, 99);
        file.open("waves.vcd");
        if (!file.isOpen()) throw std::runtime_error("cannot write the waves");
    }

    void dump(double cycle) { file.dump(uint64_t(std::llround(cycle * cycle_ps))); }

private:
    const double cycle_ps;
    VerilatedVcdC file;
};
#else
struct Waves {
    static constexpr bool kEnabled = false;
    Waves(VerilatedContext&, double) {}
    void dump(double) {}
};
#endif
