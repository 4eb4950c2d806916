// One line of the netlist: a kind, then `key=value` words.
#pragma once

#include <cstdint>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

class Line {
public:
    explicit Line(const std::string& line) {
        std::istringstream words(line);
        words >> kind;
        for (std::string word; words >> word;) {
            const size_t equals = word.find('=');
            values[word.substr(0, equals)] = word.substr(equals + 1);
        }
    }

    const std::string& text(const std::string& key) const {
        const auto found = values.find(key);
        if (found == values.end()) throw std::runtime_error(kind + " needs " + key);
        return found->second;
    }

    int64_t integer(const std::string& key) const { return std::stoll(text(key)); }
    double real(const std::string& key) const { return std::stod(text(key)); }

    // The items of a value that has commas between them.
    std::vector<std::string> list(const std::string& key) const {
        std::vector<std::string> items;
        std::istringstream words(text(key));
        for (std::string item; std::getline(words, item, ',');) items.push_back(item);
        return items;
    }

    std::string kind;

private:
    std::map<std::string, std::string> values;
};
