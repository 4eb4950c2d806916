// One port of a compiled part, where Verilator keeps it.
#pragma once

#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a pin's byte 0 must be its lowest");

struct Pin {
    uint8_t* bytes = nullptr;
    int width = 0;  // bits
    bool is_input = false;

    // The bytes that Verilator gives to a port of this width.
    int storage() const { return width <= 8 ? 1 : width <= 16 ? 2 : (width + 31) / 32 * 4; }

    // The low 64 bits.
    uint64_t get() const {
        if (width <= 8) return *bytes;
        return width <= 16 ? load<uint16_t>() : width <= 32 ? load<uint32_t>() : load<uint64_t>();
    }

    void set(uint64_t value) const {
        if (width < 64) value &= (uint64_t{1} << width) - 1;
        if (width <= 8) return store<uint8_t>(value);
        if (width <= 16) return store<uint16_t>(value);
        return width <= 32 ? store<uint32_t>(value) : store<uint64_t>(value);
    }

    bool bit(int n) const { return bytes[n / 8] >> n % 8 & 1; }

    void set_bit(int n, bool value) const {
        bytes[n / 8] = (bytes[n / 8] & ~(1 << n % 8)) | value << n % 8;
    }

private:
    template <class Word>
    Word load() const {
        Word word;
        std::memcpy(&word, bytes, sizeof word);
        return word;
    }

    template <class Word>
    void store(Word word) const {
        std::memcpy(bytes, &word, sizeof word);
    }
};
