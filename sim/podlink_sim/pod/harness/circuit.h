// The compiled parts and the wires between them.
//
// No output of a part depends on an input within a cycle. So a cycle copies each wire once, from
// outputs that the last edge left, and then clocks each part once, in any order.
#pragma once

#include <dlfcn.h>

#include <memory>
#include <vector>

#include "crew.h"
#include "line.h"
#include "part.h"

class Circuit {
public:
    explicit Circuit(VerilatedContext* context) : context(context) {}

    // Takes a line of the netlist, and says whether it was one that describes the circuit.
    bool read(const Line& line) {
        if (line.kind == "part") {
            add_part(line.text("name"), line.text("library"));
        } else if (line.kind == "wire") {
            add_wire(line);
        } else if (line.kind == "tie") {
            const std::string& bits = line.text("bits");  // the lowest first
            const Pin sink = pin(line.text("sink"));
            const int at = line.integer("at");
            for (size_t n = 0; n < bits.size(); n++) sink.set_bit(at + n, bits[n] == '1');
        } else if (line.kind == "alias") {
            pins[line.text("name")] = pin(line.text("pin"));
        } else {
            return false;
        }
        return true;
    }

    // The pin named `part.port`.
    Pin pin(const std::string& name) const {
        const auto found = pins.find(name);
        if (found == pins.end()) throw std::runtime_error("the pod has no pin " + name);
        return found->second;
    }

    void set_reset(bool level) const {
        for (const auto& [name, part] : parts) part->pins.at("rst").set(level);
    }

    // From now on, `copy_wires` and `clock` use this many threads.
    void share_among(size_t threads) {
        crew = threads > 1 ? std::make_unique<Crew>(parts.size(), threads) : nullptr;
    }

    void copy_wires() const {
        for_each_part([this](size_t n) { inputs[n].copy(); });
    }

    void clock() const {
        for_each_part([this](size_t n) { parts[n].second->clock(); });
    }

    // Lowers every clock. An output that follows an input shows here, and ends the run.
    void settle() const {
        std::vector<uint8_t> before;
        for (const auto& [name, part] : parts) {
            before.clear();
            for (const auto& [port, pin] : part->pins) {
                if (!pin.is_input) before.insert(before.end(), pin.bytes, pin.bytes + pin.storage());
            }
            part->settle();
            const uint8_t* old = before.data();
            for (const auto& [port, pin] : part->pins) {
                if (pin.is_input) continue;
                if (std::memcmp(old, pin.bytes, pin.storage())) {
                    throw std::runtime_error(name + "." + port + " depends on an input within a "
                                             "cycle, which an output of a part must not");
                }
                old += pin.storage();
            }
        }
    }

    std::vector<std::pair<std::string, std::unique_ptr<Part>>> parts;

private:
    struct Splice {  // a wire that covers only some bits of a pin
        Pin sink, source;
        int64_t at, from, width;
    };

    struct Inputs {  // the wires that end at one part
        std::vector<std::pair<uint8_t*, const uint8_t*>> narrow;
        std::vector<std::tuple<uint8_t*, const uint8_t*, size_t>> wide;
        std::vector<Splice> splices;

        void copy() const {
            for (const auto& [sink, source] : narrow) *sink = *source;
            for (const auto& [sink, source, size] : wide) std::memcpy(sink, source, size);
            for (const Splice& splice : splices) {
                for (int n = 0; n < splice.width; n++) {
                    splice.sink.set_bit(splice.at + n, splice.source.bit(splice.from + n));
                }
            }
        }
    };

    void for_each_part(const Crew::Work& work) const {
        if (crew) return crew->run(work);
        for (size_t n = 0; n < parts.size(); n++) work(n);
    }

    void add_part(const std::string& name, const std::string& library) {
        void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
        void* const factory = handle ? dlsym(handle, "make_part") : nullptr;
        if (!factory) throw std::runtime_error(dlerror());
        Part* const part = reinterpret_cast<decltype(&make_part)>(factory)(context, name.c_str());
        parts.emplace_back(name, part);
        part->settle();
        for (const auto& [port, pin] : part->pins) {
            pins[name + "." + port] = pin;
            owners[pin.bytes] = inputs.size();
        }
        inputs.emplace_back();
    }

    void add_wire(const Line& line) {
        const Splice wire{pin(line.text("sink")), pin(line.text("source")), line.integer("at"),
                          line.integer("from"), line.integer("width")};
        Inputs& own = inputs[owners.at(wire.sink.bytes)];
        if (wire.width != wire.sink.width || wire.width != wire.source.width) {
            own.splices.push_back(wire);
        } else if (wire.width <= 8) {
            own.narrow.emplace_back(wire.sink.bytes, wire.source.bytes);
        } else {
            own.wide.emplace_back(wire.sink.bytes, wire.source.bytes, wire.sink.storage());
        }
    }

    VerilatedContext* context;
    std::map<std::string, Pin> pins;
    std::map<const uint8_t*, size_t> owners;  // of each pin, by its storage
    std::vector<Inputs> inputs;               // of each part
    std::unique_ptr<Crew> crew;
};
