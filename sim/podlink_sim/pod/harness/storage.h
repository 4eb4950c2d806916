// The sparse bytes of one XPU's memory.
#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>

#include "agent.h"

class Storage {
public:
    // With `background`, an untouched block holds seeded bytes; without, zeros.
    Storage(Run& run, int xpu, bool background) : run(run), xpu(xpu), background(background) {
        run.memories[xpu] = this;
        for (const Extent& extent : run.preloads) {
            if (int(extent.target) != xpu) continue;
            std::memcpy(writable(extent.address), run.given.data() + extent.data, extent.size);
        }
    }

    // The byte at `address`, with the rest of its block round it.
    const uint8_t* readable(uint64_t address) const {
        const uint64_t number = address / kBlockBytes;
        const auto found = blocks.find(number);
        const uint8_t* const block = found == blocks.end() ? untouched(number) : found->second.data();
        return block + address % kBlockBytes;
    }

    uint8_t* writable(uint64_t address) {
        const uint64_t number = address / kBlockBytes;
        const auto [block, is_new] = blocks.try_emplace(number);
        if (is_new) std::memcpy(block->second.data(), untouched(number), kBlockBytes);
        return block->second.data() + address % kBlockBytes;
    }

    void read(uint64_t address, void* to, size_t size) const {
        for (size_t done = 0, count; done < size; done += count) {
            count = std::min<size_t>(size - done, kBlockBytes - (address + done) % kBlockBytes);
            std::memcpy(static_cast<uint8_t*>(to) + done, readable(address + done), count);
        }
    }

    void write(uint64_t address, const void* from, size_t size) {
        for (size_t done = 0, count; done < size; done += count) {
            count = std::min<size_t>(size - done, kBlockBytes - (address + done) % kBlockBytes);
            std::memcpy(writable(address + done), static_cast<const uint8_t*>(from) + done, count);
        }
    }

    // Records every block that was written.
    void dump() const {
        for (const auto& [number, block] : blocks) {
            const uint64_t data = run.seen.append(block.data(), kBlockBytes);
            run.blocks.append(Extent{number * kBlockBytes, data, uint32_t(xpu), kBlockBytes});
        }
    }

private:
    // Workload.first_contents is the same rule.
    const uint8_t* untouched(uint64_t number) const {
        static constexpr uint8_t kZeros[kBlockBytes] = {};
        if (!background) return kZeros;
        return run.given.data() + ((number + (uint64_t(xpu) << 49)) * 0x9E3779B97F4A7C15 >> 44);
    }

    Run& run;
    const int xpu;
    const bool background;
    std::unordered_map<uint64_t, std::array<uint8_t, kBlockBytes>> blocks;
};
