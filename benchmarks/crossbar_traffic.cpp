// Saturates an exported crossbar with uniform traffic, and checks every beat that leaves.
//
// Usage: traffic SHORTEST LONGEST DUTY WARM_UP CYCLES
// Packets have SHORTEST to LONGEST beats. Outputs are ready in DUTY percent of the cycles, evenly
// spread. Prints the cycles that the first beat took, and the share of ready cycles that were used.

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>
#include <vector>

#include "Vdut.h"

struct Port {
    CData &data, &keep, &valid, &ready, &last, &number;
};

struct Sender {
    unsigned beats_left = 0, dest = 0;
    bool taken = true;
};

#define PORT(name, number)                                                                  \
    Port{dut.name##_axis_tdata,  dut.name##_axis_tkeep, dut.name##_axis_tvalid,             \
         dut.name##_axis_tready, dut.name##_axis_tlast, dut.name##_axis_##number},
#define INPUT(nn) PORT(s##nn, tdest)
#define OUTPUT(nn) PORT(m##nn, tid)

static void tick(Vdut& dut) {
    dut.clk = 0;
    dut.eval();
    dut.clk = 1;
    dut.eval();
}

static unsigned beat_of(const Port& port) { return port.data | port.last << 8; }

int main(int argc, char** argv) {
    if (argc != 6) return 2;
    const long duty = atol(argv[3]), warm_up = atol(argv[4]), cycles = atol(argv[5]);
    const unsigned shortest = atoi(argv[1]), longest = atoi(argv[2]);

    Vdut dut;
    std::vector<Port> inputs{EACH_PORT(INPUT)}, outputs{EACH_PORT(OUTPUT)};
    const size_t ports = inputs.size();
    std::vector<Sender> senders(ports);
    std::vector<std::deque<unsigned>> inside(ports * ports);  // by input, then output
    std::mt19937 random(1);

    dut.rst = 1;
    tick(dut);
    dut.rst = 0;

    long first_in = -1, latency = -1, offered = 0, used = 0;
    for (long cycle = 0; cycle < warm_up + cycles; cycle++) {
        for (size_t n = 0; n < ports; n++) {
            Port& in = inputs[n];
            Sender& sender = senders[n];
            if (sender.taken) {
                if (sender.beats_left == 0) {
                    sender.beats_left = shortest + random() % (longest - shortest + 1);
                    sender.dest = random() % ports;
                }
                in.valid = in.keep = 1;
                in.data = random();
                in.number = sender.dest;
                in.last = --sender.beats_left == 0;
            }
            sender.taken = in.ready;  // no output of the crossbar depends on this cycle's inputs
            if (sender.taken && first_in < 0) first_in = cycle;
            if (sender.taken) inside[n * ports + sender.dest].push_back(beat_of(in));
        }
        for (size_t n = 0; n < ports; n++) {
            Port& out = outputs[n];
            out.ready = (cycle + 7 * n) * duty % 100 < size_t(duty);
            if (out.valid && latency < 0) latency = cycle - first_in;
            if (cycle >= warm_up) offered += out.ready, used += out.ready && out.valid;
            if (!out.ready || !out.valid) continue;
            auto& expected = inside.at(out.number * ports + n);
            if (expected.empty() || expected.front() != beat_of(out)) {
                fprintf(stderr, "error: output %zu gave a wrong beat in cycle %ld\n", n, cycle);
                return 1;
            }
            expected.pop_front();
        }
        tick(dut);
    }
    printf("%ld %f\n", latency, double(used) / offered);
}
