"""A KSZ9031's management registers, behind its MDIO and reset pins."""

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge


class ManagedPhy:
    """Answers at ``address``. It has a link while it is ``plugged`` and has been told to negotiate.

    ``pins`` has ``phy_reset``, ``mdc``, ``mdio_i``, ``mdio_o`` and ``mdio_oe``, named from the
    station's side. ``frames`` counts those to any address.
    """

    def __init__(self, pins, address, *, reset_level=1):
        self.pins, self.address, self.reset_level = pins, address, reset_level
        self.present, self.gigabit = True, True
        self._plugged, self.frames = False, 0
        self.released_ns = self.first_frame_ns = None
        self._forget()
        pins.mdio_i.value = 1
        cocotb.start_soon(self._watch_reset())
        cocotb.start_soon(self._serve())

    def plug(self, plugged):
        self._plugged = plugged
        self._lost |= not plugged

    def _forget(self):
        self.registers = {0: 0x1140, 2: 0x0022, 3: 0x1622, 4: 0x01E1, 9: 0x0300, 13: 0}
        self.mmd, self._mmd_address = {}, 0
        self.negotiated_with, self._lost = None, False

    async def _watch_reset(self):
        while True:
            await (FallingEdge if self.reset_level else RisingEdge)(self.pins.phy_reset)
            self.released_ns, self.first_frame_ns = get_sim_time("ns"), None
            self._forget()

    def _read(self, register):
        if register == 1:
            up = self._plugged and self.negotiated_with is not None
            value, self._lost = 0x7949 | up << 5 | (up and not self._lost) << 2, False
            return value
        if register == 10:
            return 0x3000 | self.gigabit << 11
        return self.registers[register]

    def _write(self, register, value):
        function, device = divmod(self.registers[13], 1 << 14)
        if register == 14 and function == 0:
            self._mmd_address = value
        elif register == 14:
            self.mmd[device, self._mmd_address] = value
        else:
            self.registers[register] = value
        if register == 0 and value & 0x1200 == 0x1200:
            self.negotiated_with = (self.registers[4], self.registers[9])

    async def _take(self, bits):
        value = 0
        for _ in range(bits):
            await RisingEdge(self.pins.mdc)
            value = value << 1 | (not self.pins.mdio_oe.value or bool(self.pins.mdio_o.value))
        return value

    async def _serve(self):
        while True:
            ones = 0
            while await self._take(1):
                self.first_frame_ns = self.first_frame_ns or get_sim_time("ns")
                ones += 1
            if ones < 32 or await self._take(1) != 1:
                continue
            operation, address, register = [await self._take(bits) for bits in (2, 5, 5)]
            ours = self.present and address == self.address
            if operation == 0b01:
                turnaround, value = await self._take(2), await self._take(16)
                if ours and turnaround == 0b10:
                    self._write(register, value)
            elif operation == 0b10:
                answer = f"0{self._read(register):016b}1" if ours else "1" * 18
                for bit in answer:
                    await RisingEdge(self.pins.mdc)
                    assert not self.pins.mdio_oe.value, "both ends drive MDIO"
                    self.pins.mdio_i.value = int(bit)
            self.frames += 1
