// Stands for management software: gives a core a list of words, such as its routes, after reset.
#pragma once

#include <deque>

#include "agent.h"
#include "transaction_port.h"

class Loader : public Agent {
public:
    // `fields` names pins of `stream`, and `values` has one for each of them, beat after beat.
    Loader(const Circuit& circuit, const Line& line)
        : port(circuit, line.text("stream")), ready(port.find("tready")) {
        for (const std::string& name : line.list("fields")) fields.push_back(port.find(name.c_str()));
        for (const std::string& value : line.list("values")) values.push_back(std::stoull(value));
    }

    void step() override {
        port.valid.set(!values.empty());
        if (values.empty()) return;
        for (size_t n = 0; n < fields.size(); n++) fields[n].set(values[n]);
        if (ready.get()) values.erase(values.begin(), values.begin() + fields.size());
    }

    bool prepares() const override { return port.valid.get() || !values.empty(); }

private:
    const StreamPins port;
    const Pin ready;
    std::vector<Pin> fields;
    std::deque<uint64_t> values;
};
