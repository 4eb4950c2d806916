// These stand for management software, which writes to a stream of a core.
#pragma once

#include <algorithm>
#include <deque>

#include "agent.h"
#include "transaction_port.h"

// Gives a core some beats, such as its routes, before the workload starts.
class Loader : public Agent {
public:
    // `fields` names pins of `stream`, and `values` has one in hex for each, beat after beat.
    Loader(const Circuit& circuit, const Line& line)
        : port(circuit, line.text("stream")), ready(port.find("tready")) {
        for (const std::string& name : line.list("fields")) fields.push_back(port.find(name.c_str()));
        for (const std::string& value : line.list("values")) values.push_back(value);
    }

    void step() override { offer(true); }
    bool prepares() const override { return !values.empty(); }

protected:
    // Returns whether a beat is taken.
    bool offer(bool due) {
        port.valid.set(due && !values.empty());
        if (!port.valid.get()) return false;
        for (size_t n = 0; n < fields.size(); n++) drive(fields[n], values[n]);
        if (!ready.get()) return false;
        values.erase(values.begin(), values.begin() + fields.size());
        return true;
    }

private:
    static void drive(Pin pin, const std::string& hex) {
        for (int bit = 0; bit < pin.width; bit++) {
            const int at = hex.size() - 1 - bit / 4;
            pin.set_bit(bit, at >= 0 && std::stoi(hex.substr(at, 1), nullptr, 16) >> bit % 4 & 1);
        }
    }

    const StreamPins port;
    const Pin ready;
    std::vector<Pin> fields;
    std::deque<std::string> values;
};

// Gives them once the pins `up` are high, from the workload's `cycle` on, and `spacing` apart.
class LateLoader : public Loader {
public:
    LateLoader(const Run& run, const Circuit& circuit, const Line& line)
        : Loader(circuit, line),
          run(run),
          spacing(line.integer("spacing")),
          next(line.integer("cycle")) {
        for (const std::string& name : line.list("up")) ups.push_back(circuit.pin(name));
    }

    void step() override {
        const bool up = std::all_of(ups.begin(), ups.end(), [](Pin pin) { return pin.get(); });
        due |= up && run.started() && run.now() >= next;
        if (!offer(due)) return;
        due = false;
        next = run.now() + spacing;
    }

    bool prepares() const override { return false; }

private:
    const Run& run;
    const int64_t spacing;
    int64_t next;
    std::vector<Pin> ups;
    bool due = false;
};
