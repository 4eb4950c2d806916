// Agents are what is not a core: the wires, the XPUs' issue logic and the memories.
#pragma once

#include <map>
#include <sstream>

#include "files.h"
#include "records.h"

class Gates;
class Storage;

// What the agents of one run share.
struct Run {
    int64_t cycle = 0;       // since reset
    int64_t start = -1;      // the cycle in which the workload started, once it has
    int64_t last_event = 0;  // the latest cycle in which a transaction moved
    size_t finished = 0;     // transactions that have their response

    const std::vector<Request> requests = read_file<Request>("requests.bin");
    const std::vector<Extent> preloads = read_file<Extent>("preloads.bin");
    const std::vector<uint8_t> given = read_file<uint8_t>("given.bin");

    std::vector<Outcome> outcomes{requests.size()};
    OutputFile executions{"executions.bin"}, blocks{"blocks.bin"}, frames{"frames.bin"};
    OutputFile flits{"flits.bin"}, seen{"seen.bin"};
    std::map<std::string, int64_t> totals;
    std::map<int, Storage*> memories;  // by XPU
    Gates* gates = nullptr;

    bool started() const { return start >= 0; }
    int64_t now() const { return cycle - start; }  // the workload's cycle
};

class Agent {
public:
    virtual ~Agent() = default;

    // Reads the outputs of this cycle and drives its inputs.
    virtual void step() = 0;

    // Whether the workload must still wait for it.
    virtual bool prepares() const { return false; }

    // Whether it needs the circuit to act, and a sentence on what for.
    virtual bool waits() const { return false; }
    virtual std::string waits_for() const { return ""; }

    // Adds what it has to the results.
    virtual void finish() {}
};

template <class... Pieces>
std::string sentence(const Pieces&... pieces) {
    std::ostringstream text;
    (text << ... << pieces);
    return text.str();
}
