// Runs a pod from reset to its last response, and prints how it went, a fact to a line.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>

#include "agent.h"
#include "circuit.h"
#include "waves.h"

class Simulation {
public:
    Simulation(VerilatedContext& context, Circuit& circuit, Run& run,
               std::vector<std::unique_ptr<Agent>>& agents, const Line& line)
        : circuit(circuit),
          run(run),
          agents(agents),
          patience(line.integer("patience")),
          warm_up(line.integer("warm_up")),
          drain(line.integer("drain")),
          settles(line.integer("settle") || Waves::kEnabled),
          waves(context, line.real("cycle_ps")) {
        circuit.share_among(settles ? 1 : line.integer("threads"));
        for (const std::string& name : line.list("up")) ups[name] = circuit.pin(name);
    }

    void simulate() {
        try {
            reset();
            bring_up();
            work();
        } catch (const std::runtime_error& failure) {
            std::cout << "problem " << failure.what() << "\n";
        }
        const std::chrono::duration<double> seconds = Clock::now() - began;
        std::cout << "seconds " << seconds.count() << "\n";
        report();
    }

private:
    using Clock = std::chrono::steady_clock;
    static constexpr int kResetCycles = 4;

    void reset() {
        circuit.set_reset(true);
        for (int n = 0; n < kResetCycles; n++) {
            circuit.copy_wires();
            circuit.clock();
        }
        circuit.set_reset(false);
    }

    void bring_up() {
        const auto prepares = [](const auto& agent) { return agent->prepares(); };
        while (!links_down().empty() || std::any_of(agents.begin(), agents.end(), prepares)) {
            if (run.cycle > patience) {
                throw std::runtime_error(sentence("the pod waits for links to come up: ",
                                                  links_down(), " after ", patience, " cycles"));
            }
            cycle();
        }
        for (int64_t n = 0; n < warm_up; n++) cycle();
        run.start = run.last_event = run.cycle;
    }

    std::string links_down() const {
        std::string names;
        for (const auto& [name, pin] : ups) {
            if (!pin.get()) names += name + " is low, ";
        }
        return names.empty() ? names : names.substr(0, names.size() - 2);
    }

    void work() {
        while (run.finished < run.requests.size()) {
            cycle();
            if (run.cycle - run.last_event > patience) give_up_if_waiting();
        }
        // Whatever is still on its way must not run or be answered a second time.
        for (int64_t n = 0; n < drain; n++) cycle();
    }

    void give_up_if_waiting() {
        std::string waits;
        for (const auto& agent : agents) {
            if (agent->waits()) waits += "\nproblem   " + agent->waits_for();
        }
        if (waits.empty()) return;  // a low load leaves long pauses
        throw std::runtime_error(sentence("the pod is stuck: nothing has moved since cycle ",
                                          run.last_event - run.start, waits));
    }

    void cycle() {
        for (const auto& agent : agents) agent->step();
        circuit.copy_wires();
        if (settles) circuit.settle();
        waves.dump(run.cycle + 0.5);
        circuit.clock();
        waves.dump(++run.cycle);
        if (run.cycle % 256 == 0) show_progress();
    }

    void show_progress() {
        if (Clock::now() - shown < std::chrono::milliseconds(250)) return;
        shown = Clock::now();
        std::cout << "progress " << run.finished << " " << run.cycle << std::endl;
    }

    void report() const {
        for (const auto& agent : agents) agent->finish();
        run.totals["cycles"] = run.cycle;
        run.totals["start"] = run.start;
        for (const auto& [name, value] : run.totals) {
            std::cout << "total " << name << " " << value << "\n";
        }
        for (const auto& [name, part] : circuit.parts) {
            for (const auto& [port, pin] : part->pins) {
                if (pin.is_input || port.rfind("counters", 0) != 0) continue;
                std::cout << "counter " << name << "." << port << " " << pin.get() << "\n";
            }
        }
    }

    Circuit& circuit;
    Run& run;
    std::vector<std::unique_ptr<Agent>>& agents;
    const int64_t patience;  // cycles in which nothing moves before the pod counts as stuck
    const int64_t warm_up;   // cycles between the links coming up and the workload
    const int64_t drain;     // cycles that run on after the last response
    const bool settles;      // evaluate with the clock low too, which checks the parts
    Waves waves;
    std::map<std::string, Pin> ups;
    const Clock::time_point began = Clock::now();
    Clock::time_point shown = began;
};
