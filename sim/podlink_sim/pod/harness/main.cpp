// The pod harness. It builds the pod that netlist.txt describes, in the folder where it runs.

#include "ethernet_wire.h"
#include "flit_tap.h"
#include "issuer.h"
#include "loader.h"
#include "memory.h"
#include "poster.h"
#include "probe.h"
#include "simulation.h"
#include "ualink_wire.h"

namespace {

std::unique_ptr<Agent> make_agent(Run& run, const Circuit& circuit, const Line& line) {
    if (line.kind == "issuer") return std::make_unique<Issuer>(run, circuit, line);
    if (line.kind == "poster") return std::make_unique<Poster>(run, circuit, line);
    if (line.kind == "probe") return std::make_unique<Probe>(run, circuit, line);
    if (line.kind == "memory") return std::make_unique<Memory>(run, circuit, line);
    if (line.kind == "ethernet_wire") return std::make_unique<EthernetWire>(run, circuit, line);
    if (line.kind == "ualink_wire") return std::make_unique<UalinkWire>(run, circuit, line);
    if (line.kind == "flit_tap") return std::make_unique<FlitTap>(run, circuit, line);
    if (line.kind == "loader") return std::make_unique<Loader>(circuit, line);
    if (line.kind == "late_loader") return std::make_unique<LateLoader>(run, circuit, line);
    throw std::runtime_error("the netlist has a line of unknown kind, " + line.kind);
}

void simulate() {
    VerilatedContext context;
    context.threads(1);
    context.traceEverOn(Waves::kEnabled);
    Circuit circuit(&context);
    Run run;
    std::vector<std::unique_ptr<Agent>> agents;

    std::ifstream netlist("netlist.txt");
    for (std::string text; std::getline(netlist, text);) {
        const Line line(text);
        if (line.kind == "simulate") {
            Gates gates(run, !line.integer("immediates"));
            run.gates = &gates;
            Simulation(context, circuit, run, agents, line).simulate();
        } else if (!circuit.read(line)) {
            agents.push_back(make_agent(run, circuit, line));
        }
    }

    OutputFile outcomes("outcomes.bin");
    outcomes.append(run.outcomes.data(), run.outcomes.size() * sizeof(Outcome));
    outcomes.close();
    for (OutputFile* file : {&run.executions, &run.blocks, &run.frames, &run.flits, &run.seen}) {
        file->close();
    }
}

}  // namespace

double sc_time_stamp() { return 0; }  // Verilator's runtime refers to it

int main() {
    try {
        simulate();
    } catch (const std::exception& error) {
        std::cout << error.what() << "\n";
        return 1;
    }
}
