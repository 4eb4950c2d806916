// The XPUs' part in a collective: each waits for data, adds to it, and may then send it on.
#pragma once

#include <unordered_map>

#include "storage.h"

class Gates {
public:
    Gates(Run& run, bool by_address) : run(run), arrived(gates.size()), opens(gates.size(), kNever) {
        for (const Request& request : run.requests) {
            if (by_address && request.opens) at[key(request.target, request.address)] = request.opens;
        }
    }

    // Gates count from 1. A request without one need not wait.
    bool is_open(uint32_t number) const { return !number || opens[number - 1] <= run.cycle; }

    // A write has reached a memory, and can be read there from the cycle `visible` on.
    void written(int xpu, uint64_t address, int size, int64_t visible) {
        if (at.empty()) return;
        const auto found = at.find(key(xpu, address));
        if (found != at.end()) arrive(found->second, size, visible);
    }

    void arrive(uint32_t number, int size, int64_t visible) {
        const Gate& gate = gates[number - 1];
        if ((arrived[number - 1] += size) != gate.size * gate.senders) return;
        opens[number - 1] = visible;
        if (gate.sum) add(gate, *run.memories.at(gate.xpu));
    }

private:
    static constexpr int64_t kNever = INT64_MAX;
    static constexpr uint64_t kRegionBytes = uint64_t{1} << 32;

    static uint64_t key(uint64_t xpu, uint64_t address) {
        return xpu << (kAddressBits - 8) | address / kBlockBytes;
    }

    static void add(const Gate& gate, Storage& memory) {
        std::vector<uint32_t> total(gate.size / 4), part(total.size());
        memory.read(gate.own, total.data(), gate.size);
        for (uint32_t sender = 0; sender < gate.senders; sender++) {
            memory.read(gate.parts + sender * kRegionBytes, part.data(), gate.size);
            for (size_t n = 0; n < total.size(); n++) total[n] += part[n];
        }
        memory.write(gate.sum, total.data(), gate.size);
    }

    Run& run;
    const std::vector<Gate> gates = read_file<Gate>("gates.bin");
    std::vector<uint64_t> arrived;  // bytes
    std::vector<int64_t> opens;
    std::unordered_map<uint64_t, uint32_t> at;  // the gate of each block that is awaited
};
