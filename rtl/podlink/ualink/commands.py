"""What UPLI and the transaction layer both carry: the commands, and the virtual channels."""

VCS = 4

READ, WRITE, WRITE_FULL, MESSAGE, ATOMIC_R, ATOMIC_NR = 0x03, 0x28, 0x29, 0x2A, 0x30, 0x32
"""In every command, bit 5 says that data follows."""

VENDOR = VENDOR_READ, VENDOR_WRITE, VENDOR_ATOMIC = "001---", "1011--", "1111--"
