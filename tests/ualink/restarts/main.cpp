// Resets either of two ends in full flow, again and again. After each reset the link must come up,
// and go on with the first flit that was taken since; nothing older may follow.
//
// It reads the link harness's netlist, and makes as many resets as end a is to send flits.

#include <iostream>
#include <list>

#include "../../../sim/podlink_sim/link/harness/flit_wire.h"
#include "../../../sim/podlink_sim/link/harness/traffic.h"

// One direction. Each flit carries its number, so that the checker can follow across a loss.
struct Flow {
    Flow(const Circuit& circuit, const Line& line)
        : in(circuit, line.text("source") + ".s_tl"),
          out(circuit, line.text("sink") + ".m_tl"),
          ready(in.find("tready")),
          source_up(circuit.pin(line.text("source") + ".link_up")),
          sink_up(circuit.pin(line.text("sink") + ".link_up")),
          load(line.real("load")),
          random(line.integer("seed")) {}

    static TlFlit numbered(int64_t number) {
        TlFlit flit(1, number);
        flit.data[3] = number;
        return flit;
    }

    void step() {
        if (out.valid.get()) check();
        if (!source_up.get()) starts.push_back(sent);
        if (!sink_up.get()) broken = true;
        if (!offering) offering = !random.failures(load);
        in.valid.set(offering);
        in.show(numbered(sent));
        if (offering && ready.get()) offering = false, sent++;
    }

    void check() {
        int64_t number;
        std::memcpy(&number, out.data.bytes + 24, sizeof number);
        if (!out.shows(numbered(number))) throw std::runtime_error("a flit is corrupt");
        const bool first = std::count(starts.begin(), starts.end(), number) && number >= due;
        if (broken ? !first : number != due) {
            throw std::runtime_error(sentence("flit ", number, " follows flit ", due - 1));
        }
        due = number + 1;
        broken = false;
        starts.erase(starts.begin(), std::upper_bound(starts.begin(), starts.end(), number));
    }

    const TlPins in, out;
    const Pin ready, source_up, sink_up;
    const double load;
    Random random;
    int64_t sent = 0, due = 0;
    bool offering = false, broken = false;
    std::vector<int64_t> starts;  // the first flit after each time that the source was down
};

double sc_time_stamp() { return 0; }

int main() {
    VerilatedContext context;
    context.threads(1);
    Circuit circuit(&context);
    std::list<FlitWire> wires;
    std::list<Flow> flows;
    int64_t resets = -1, cycle = 0, done = 0;
    std::ifstream netlist("netlist.txt");
    for (std::string text; std::getline(netlist, text);) {
        const Line line(text);
        if (line.kind == "wire_of_flits") wires.emplace_back(circuit, line);
        if (line.kind == "traffic") flows.emplace_back(circuit, line);
        if (line.kind == "traffic" && resets < 0) resets = line.integer("flits");
        circuit.read(line);
    }

    const auto run = [&](int64_t cycles) {
        for (; cycles > 0; cycles--, cycle++) {
            for (Flow& flow : flows) flow.step();
            for (FlitWire& wire : wires) wire.step(cycle);
            circuit.clock();
        }
    };
    const auto recover = [&] {
        const int64_t a = flows.front().sent, b = flows.back().sent, began = cycle;
        while (flows.front().due <= a || flows.back().due <= b) {
            if (cycle - began > 30'000) throw std::runtime_error("the link does not recover");
            run(1);
        }
        return cycle - began;
    };

    Random random(flows.front().random.next());
    int64_t slowest = 0;
    try {
        for (recover(); done < resets; done++) {
            // Soon after the last, or when the numbers are about to wrap and look like new ones.
            run(random.next() % 2 ? random.next() % 400 : 4900 + random.next() % 300);
            for (int times = 1 + (random.next() % 3 == 0); times--; run(times * random.next() % 400)) {
                const Pin reset = circuit.pin(random.next() % 2 ? "a.rst" : "b.rst");
                reset.set(1);
                run(1 + random.next() % (random.next() % 4 ? 20 : 2000));
                reset.set(0);
            }
            slowest = std::max(slowest, recover());
        }
    } catch (const std::runtime_error& failure) {
        std::cout << "problem " << failure.what() << " in cycle " << cycle << "\n";
    }
    std::cout << "total resets " << done << "\ntotal slowest " << slowest << "\n";
}
