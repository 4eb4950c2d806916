// Binary files in the run's folder.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

template <class Record>
std::vector<Record> read_file(const std::string& name) {
    std::vector<Record> records(std::filesystem::file_size(name) / sizeof(Record));
    std::ifstream file(name, std::ios::binary);
    if (!file.read(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record))) {
        throw std::runtime_error("cannot read " + name);
    }
    return records;
}

class OutputFile {
public:
    explicit OutputFile(const std::string& name) : file(name, std::ios::binary) { check(); }

    // Returns where in the file the bytes start.
    uint64_t append(const void* bytes, size_t size) {
        file.write(static_cast<const char*>(bytes), size);
        check();
        length += size;
        return length - size;
    }

    template <class Record>
    void append(const Record& record) {
        append(&record, sizeof record);
    }

    void close() {
        file.close();
        check();
    }

private:
    void check() const {
        if (file) return;
        throw std::runtime_error("cannot write in " + std::filesystem::current_path().string() +
                                 ": " + std::strerror(errno));
    }

    std::ofstream file;
    uint64_t length = 0;
};
