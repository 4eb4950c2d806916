// Follows one transaction: notes when each of some pins is first high after the one before it.
#pragma once

#include "agent.h"
#include "circuit.h"

class Probe : public Agent {
public:
    // It must step before every agent that drives one of the pins.
    Probe(Run& run, const Circuit& circuit, const Line& line) : run(run) {
        for (const std::string& name : line.list("pins")) pins.push_back(circuit.pin(name));
    }

    void step() override {
        for (; run.started() && passed < pins.size() && pins[passed].get(); passed++) {
            // An input still shows the cycle before.
            run.totals[sentence("probe", passed)] = run.now() - pins[passed].is_input;
        }
    }

private:
    Run& run;
    std::vector<Pin> pins;
    size_t passed = 0;
};
