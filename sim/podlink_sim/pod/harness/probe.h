// Follows one transaction: notes when each of some pins is first high after the one before it.
#pragma once

#include "agent.h"
#include "circuit.h"

class Probe : public Agent {
public:
    // It must step before every agent that drives one of the pins.
    Probe(Run& run, const Circuit& circuit, const Line& line) : run(run), name(line.text("name")) {
        for (const std::string& pin : line.list("pins")) pins.push_back(circuit.pin(pin));
    }

    void step() override {
        for (; run.started() && passed < pins.size() && pins[passed].get(); passed++) {
            // An input still shows the cycle before.
            run.totals[sentence(name, passed)] = run.now() - pins[passed].is_input;
        }
    }

private:
    Run& run;
    const std::string name;
    std::vector<Pin> pins;
    size_t passed = 0;
};
