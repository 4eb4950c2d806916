// The link harness. It runs the two ends that netlist.txt describes, and prints a fact to a line.

#include <chrono>
#include <functional>
#include <iostream>
#include <list>

#include "flit_wire.h"
#include "traffic.h"

namespace {

class Link {
public:
    explicit Link(VerilatedContext* context) : circuit(context) {}

    void read(const Line& line) {
        if (line.kind == "wire_of_flits") {
            wires.emplace_back(circuit, line);
        } else if (line.kind == "traffic") {
            directions.emplace_back(circuit, line);
        } else if (line.kind == "simulate") {
            simulate(line.integer("skew"), line.integer("patience"), line.integer("drain"));
        } else if (!circuit.read(line)) {
            throw std::runtime_error("the netlist has a line of unknown kind, " + line.kind);
        }
    }

private:
    using Clock = std::chrono::steady_clock;

    void simulate(int64_t skew, int64_t patience, int64_t drain) {
        const Clock::time_point began = Clock::now();
        for (const auto& [name, part] : circuit.parts) ups.push_back(circuit.pin(name + ".link_up"));
        try {
            reset(skew);
            bring_up(patience);
            carry(patience);
            // Whatever is still on its way must not be delivered a second time.
            for (int64_t n = 0; n < drain; n++) carry_one_cycle();
        } catch (const std::runtime_error& failure) {
            std::cout << "problem " << failure.what() << "\n";
        }
        std::cout << "seconds " << std::chrono::duration<double>(Clock::now() - began).count() << "\n";
        report();
    }

    bool up() const {
        return std::all_of(ups.begin(), ups.end(), [](const Pin& pin) { return pin.get(); });
    }

    // End b leaves reset `skew` cycles after end a, and its flits keep that phase.
    void reset(int64_t skew) {
        circuit.set_reset(true);
        circuit.clock();
        circuit.clock();
        circuit.pin("a.rst").set(0);
        while (cycle < skew) tick();
        circuit.set_reset(false);
    }

    void bring_up(int64_t patience) {
        while (!up()) {
            if (cycle > patience) {
                throw std::runtime_error(sentence("the link is not up after ", patience, " cycles"));
            }
            tick();
        }
    }

    void carry(int64_t patience) {
        int64_t stuck = 0;
        while (!std::all_of(directions.begin(), directions.end(), std::mem_fn(&Traffic::done))) {
            const int64_t before = delivered();
            carry_one_cycle();
            const bool waits =
                std::any_of(directions.begin(), directions.end(), std::mem_fn(&Traffic::waits));
            stuck = waits && delivered() == before ? stuck + 1 : 0;
            if (stuck > patience) {
                throw std::runtime_error(sentence("no TL flit got through in ", patience, " cycles"));
            }
        }
    }

    void carry_one_cycle() {
        if (!up()) throw std::runtime_error(sentence("the link went down in cycle ", cycle));
        for (Traffic& traffic : directions) traffic.step(cycle);
        tick();
    }

    void tick() {
        for (FlitWire& wire : wires) wire.step(cycle);
        // Now and then, check that no output follows an input, which the cycle above relies on.
        if (cycle % 251 == 0) circuit.settle();
        circuit.clock();
        if (++cycle % 16384 == 0) std::cout << "progress " << delivered() << " " << cycle << std::endl;
    }

    int64_t delivered() const {
        int64_t sum = 0;
        for (const Traffic& traffic : directions) sum += traffic.delivered;
        return sum;
    }

    void report() const {
        std::map<std::string, int64_t> totals{{"cycles", cycle}};
        for (const FlitWire& wire : wires) {
            totals["dl_flits"] += wire.flits;
            totals["damaged_flits"] += wire.damaged_flits;
            totals["bit_errors"] += wire.bit_errors;
        }
        for (const Traffic& traffic : directions) {
            totals[traffic.name + ".down_reason"] =
                circuit.pin(traffic.name + ".status_down_reason").get();
            totals[traffic.name + ".sent"] = traffic.sent;
            totals[traffic.name + ".delivered"] = traffic.delivered;
            totals[traffic.name + ".cycles"] = traffic.last_delivery - traffic.first_delivery + 1;
            OutputFile file(traffic.name + ".latencies");
            file.append(traffic.latencies.data(), traffic.latencies.size() * sizeof(int64_t));
            file.close();
        }
        for (const auto& [name, value] : totals) std::cout << "total " << name << " " << value << "\n";
        for (const auto& [name, part] : circuit.parts) {
            for (const auto& [port, pin] : part->pins) {
                if (pin.is_input || port.rfind("counters", 0) != 0) continue;
                std::cout << "counter " << name << "." << port << " " << pin.get() << "\n";
            }
        }
    }

    Circuit circuit;
    std::list<FlitWire> wires;
    std::list<Traffic> directions;
    std::vector<Pin> ups;
    int64_t cycle = 0;
};

}  // namespace

double sc_time_stamp() { return 0; }  // Verilator's runtime refers to it

int main() {
    try {
        VerilatedContext context;
        context.threads(1);
        Link link(&context);
        std::ifstream netlist("netlist.txt");
        for (std::string text; std::getline(netlist, text);) link.read(Line(text));
    } catch (const std::exception& error) {
        std::cout << error.what() << "\n";
        return 1;
    }
}
