"""DL flits that are known byte for byte. A, B and C are a packer's first three after reset."""

from podlink_sim.codecs.ualink_dl_packing import TlFlit

TL = [TlFlit(bytes((16 * n + i + 1) % 256 for i in range(64)), n % 4) for n in range(12)]
RATE_WORD = 0x7A120100


def _flit(dump, base=bytes(640)):
    flit = bytearray(base)
    for row in dump.strip().splitlines():
        offset, _, digits = row.partition(":")
        data = bytes.fromhex(digits)
        flit[int(offset) : int(offset) + len(data)] = data
    return bytes(flit)


# A NOP, number 511.
A = _flit("624: 00ff01 \n 636: 53d47864")

# Number 1: TL flits 0 to 9 with no gaps, but for the last three sectors.
B = _flit("""
  0: 01020304 05060708 090a0b0c 0d0e0f10 11121314 15161718 191a1b1c 1d1e1f20
 32: 21222324 25262728 292a2b2c 2d2e2f30 31323334 35363738 393a3b3c 3d3e3f40
 64: 4d4e4fb0 11121314 15161718 191a1b1c 1d1e1f20 21222324 25262728 292a2b2c
 96: 2d2e2f30 31323334 35363738 393a3b3c 3d3e3f40 41424344 45464748 494a4b4c
128: 5d5e5f50 21222324 25262728 292a2b2c 2d2e2f30 31323334 35363738 393a3b3c
160: 3d3e3f40 41424344 45464748 494a4b4c 4d4e4f50 51525354 55565758 595a5b5c
192: 6d6e60f8 31323334 35363738 393a3b3c 3d3e3f40 41424344 45464748 494a4b4c
224: 4d4e4f50 51525354 55565758 595a5b5c 5d5e5f60 61626364 65666768 696a6b6c
256: 7d7e6f70 41424344 45464748 494a4b4c 4d4e4f50 51525354 55565758 595a5b5c
288: 5d5e5f60 61626364 65666768 696a6b6c 6d6e6f70 71727374 75767778 797a7b7c
320: 8d7f80b0 51525354 55565758 595a5b5c 5d5e5f60 61626364 65666768 696a6b6c
352: 6d6e6f70 71727374 75767778 797a7b7c 7d7e7f80 81828384 85868788 898a8b8c
384: 9d8e8f90 61626364 65666768 696a6b6c 6d6e6f70 71727374 75767778 797a7b7c
416: 7d7e7f80 81828384 85868788 898a8b8c 8d8e8f90 91929394 95969798 999a9b9c
448: 9e9fa0f8 71727374 75767778 797a7b7c 7d7e7f80 81828384 85868788 898a8b8c
480: 8d8e8f90 91929394 95969798 999a9b9c 9d9e9fa0 a1a2a3a4 a5a6a7a8 a9aaabac
512: adaeafb0 81828384 85868788 898a8b8c 8d8e8f90 91929394 95969798 999a9b9c
544: 9d9e9fa0 a1a2a3a4 a5a6a7a8 a9aaabac adaeafb0 b1b2b3b4 b5b6b7b8 b9babbbc
576: c1c2c3b0 bdbebfc0 91929394 95969798 999a9b9c 9d9e9fa0 a1a2a3a4 a5a6a7a8
608: a9aaabac adaeafb0 b1b2b3b4 b5b6b7b8 000110c4 b9babbbc bdbebfc0 c05b281b
""")

# Number 2: the rate message, the rest of TL flit 9, flit 10, two empty slots, and flit 11.
C = _flit("""
  0: 0001127a c5c6c7c8 c9cacbcc cdcecfd0 a1a2a3a4 a5a6a7a8 a9aaabac adaeafb0
 32: b1b2b3b4 b5b6b7b8 b9babbbc bdbebfc0 c1c2c3c4 c5c6c7c8 c9cacbcc cdcecfd0
 64: 00000019 d1d2d3d4 d5d6d7d8 d9dadbdc dddedfe0 00000000 00000000 00000000
192: edee00e0 b1b2b3b4 b5b6b7b8 b9babbbc bdbebfc0 c1c2c3c4 c5c6c7c8 c9cacbcc
224: cdcecfd0 d1d2d3d4 d5d6d7d8 d9dadbdc dddedfe0 e1e2e3e4 e5e6e7e8 e9eaebec
256: 0000eff0 00000000 00000000 00000000 00000000 00000000 00000000 00000000
608: 00000000 00000000 00000000 00000000 00021000 00000000 00000000 cec9ec1b
""")

# A as an Ack of 511.
D = _flit("624: 00ff4f \n 636: 02903dea")

# B as a replay request for 300.
E = _flit("624: 006179 \n 636: c6f6844a", B)
