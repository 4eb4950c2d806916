/* Each core fills a mailbox in the other's memory, checks its own, and reads the other's back. */
#include "podlink.h"

#define REGISTER(name) (*(volatile unsigned *)(REGISTERS + PODLINK_##name))
#define WORDS 32
#define PASSED 0x600d

struct mailbox {
    unsigned words[WORDS];
    unsigned char full;
};

__asm__(".globl _start\n_start: li sp, 0x10001000\n j main");

static unsigned word(unsigned sender, unsigned n) { return sender << 28 | n << 12 | (n ^ 0x5a); }

static void set_up(unsigned id, unsigned peer) {
    REGISTER(PORT_XPU) = id;
    while (REGISTER(PORT_SOFT_RESET)) {}
    REGISTER(AXI_WINDOWS_0_BASE) = WINDOW;
    REGISTER(AXI_WINDOWS_0_PEER) = peer;
    REGISTER(AXI_WINDOWS_0_TARGET_LO) = SHARED;
    REGISTER(AXI_WINDOWS_0_SIZE_BITS) = 12;
    REGISTER(AXI_RULES_0_FIRST) = REGISTER(AXI_RULES_0_LAST) = SHARED;
    REGISTER(AXI_RULES_0_PEER) = peer;
    REGISTER(AXI_RULES_0_READ) = REGISTER(AXI_RULES_0_WRITE) = 1;
    while (!REGISTER(PORT_UP)) {}
}

int main(void) {
    volatile unsigned *const pins = (unsigned *)PINS;
    volatile struct mailbox *const mine = (void *)SHARED, *const theirs = (void *)WINDOW;
    const unsigned id = *pins, peer = !id;
    unsigned wrong = 0;

    set_up(id, peer);
    for (unsigned n = 0; n < WORDS; n++) theirs->words[n] = word(id, n);
    theirs->full = 1;
    while (!mine->full) {}
    for (unsigned n = 0; n < WORDS; n++) {
        wrong += (mine->words[n] != word(peer, n)) + (theirs->words[n] != word(id, n));
    }
    *pins = wrong ? wrong : PASSED;
    for (;;) (void)*pins; /* an empty loop would keep the store off the shared bus */
}
