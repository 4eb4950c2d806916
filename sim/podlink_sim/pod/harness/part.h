// What the harness sees of a compiled part. Each part's shared object exports `make_part`.
#pragma once

#include <map>
#include <string>

#include "pin.h"
#include "verilated.h"

class Part {
public:
    virtual ~Part() = default;

    // Lowers the clock and lets the inputs take effect.
    virtual void settle() = 0;

    // Takes the inputs and raises the clock. It need not follow `settle`.
    virtual void clock() = 0;

    std::map<std::string, Pin> pins;  // by Verilog name, without the clock
};

extern "C" Part* make_part(VerilatedContext* context, const char* name);

template <class Model>
class VerilatedPart : public Part {
public:
    VerilatedPart(VerilatedContext* context, const char* name) : model(context, name) {}
    ~VerilatedPart() override { model.final(); }

    void settle() override {
        model.clk = 0;
        model.eval();
    }

    void clock() override {
        if (model.clk) rearm();
        model.clk = 1;
        model.eval();
    }

protected:
    // Makes the model believe that its clock was low. A generated part overrides this to clear
    // Verilator's record of the last level, which saves an evaluation in every cycle.
    virtual void rearm() { settle(); }

    void add(const char* name, void* storage, int width, bool is_input) {
        pins[name] = Pin{static_cast<uint8_t*>(storage), width, is_input};
    }

    Model model;
};
