"""The UART: its credits, its reset, and its share of the alternate sectors."""

import random

import cocotb

from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs.ualink_dl_messages import (
    DeviceId,
    NoOp,
    PortNumber,
    TlRate,
    UartCredit,
    UartData,
    UartReset,
    UartResetResponse,
)

from .bench import Bench, test
from .traffic_bench import bursts


def words(count):
    return [random.getrandbits(32) for _ in range(count)]


class Firmware:
    """Both UART ports of the core."""

    def __init__(self, bench, stall=0.0):
        self.bench, self.received = bench, []
        self.writer = Handshake(bench.dut, "s_uart", bench.dut.clk, stall, None)
        self.reader = Handshake(bench.dut, "m_uart", bench.dut.clk, stall, None)
        self.reading = cocotb.start_soon(self.read())

    @classmethod
    async def online(cls, dut, stall=0.0, **options):
        bench = await Bench.online(dut, settings_uart_online=1, **options)
        await bench.until(lambda: dut.status_uart_online.value and bench.management.uart.room)
        await bench.rest()
        return bench, cls(bench, stall), bench.management.uart

    async def write(self, data):
        for word in data:
            await self.writer.put({"tdata": word})
        self.writer.rest()

    async def exchange(self, count):
        uart, out, back = self.bench.management.uart, words(count), words(count)
        uart.received.clear()
        self.received.clear()
        uart.to_send += back
        await self.write(out)
        await self.bench.until(lambda: len(uart.received) == len(self.received) == count)
        assert (uart.received, self.received) == (out, back)

    async def read(self):
        while True:
            self.received.append((await self.reader.take())["tdata"])


@test
async def words_cross_both_ways_among_tl_flits_and_replays(dut):
    bench, firmware, _ = await Firmware.online(dut, 0.3, settings_replay_limit=20)
    count = 3 * bench.config.uart_words
    bench.partner.to_dut, bench.partner.from_dut = bursts(0.02, []), bursts(0.02, [])
    bench.send(count, count)
    await firmware.exchange(count)
    bench.partner.to_dut = bench.partner.from_dut = None
    await bench.finish()
    assert bench.count("drop_uart") == bench.count("bad_message") == 0


@test
async def the_first_credit_is_the_buffer_and_more_follow_what_is_read(dut):
    bench, firmware, uart = await Firmware.online(dut)
    size = bench.config.uart_words
    assert bench.heard(UartCredit) == [UartCredit(count=size)]
    firmware.reader.stall = 1.0
    uart.to_send += (data := words(2 * size))
    await bench.until(lambda: not uart.room)
    await bench.rest()
    assert bench.heard(UartCredit) == [UartCredit(count=size)]
    firmware.reader.stall = 0.0
    await bench.until(lambda: firmware.received == data)
    await bench.rest()
    assert uart.room == size
    assert bench.count("drop_uart") == 0


@test
async def words_without_credit_are_dropped_and_counted(dut):
    bench, firmware, _ = await Firmware.online(dut)
    firmware.reader.stall = 1.0
    data = words(bench.config.uart_words + 5)
    for start in range(0, len(data), 32):
        bench.management.send(UartData(words=tuple(data[start : start + 32])))
    await bench.rest()
    firmware.reader.stall = 0.0
    await bench.flit_times(30)
    assert (firmware.received, bench.count("drop_uart")) == (data[:-5], 5)


@test
async def it_sends_no_more_than_its_credits(dut):
    bench, firmware, uart = await Firmware.online(dut)
    uart.reading, data = False, words(140)
    cocotb.start_soon(firmware.write(data))
    await bench.until(lambda: len(uart.received) == uart.buffer_words)
    await bench.flit_times(10)
    assert uart.received == data[:128]
    uart.reading = True
    await bench.until(lambda: uart.received == data)


@test
async def credits_wrap(dut):
    bench, firmware, _ = await Firmware.online(dut)
    await firmware.exchange(4200)
    credits = [p for p in bench.partner.flits_from_dut if p.header.payload]
    assert len(bench.heard(UartCredit)) <= len(credits) / 4 + 8
    assert max(len(message.words) for message in bench.heard(UartData)) == 32
    bench.expect()


@test
async def offline_it_sends_nothing_and_drops_what_comes(dut):
    bench = await Bench.online(dut)
    firmware = Firmware(bench)
    # The data words look like requests, and must not be taken for them.
    bench.management.send(UartData(words=(0x140, 0x180, 0x184)))
    bench.management.send(UartCredit(count=50))
    bench.management.heard.clear()
    await firmware.write([1, 2])
    await bench.flit_times(10)
    assert (bench.management.heard, firmware.received) == ([], [])
    bench.management.channels.request(4)
    await bench.until(lambda: bench.management.uart.received == [1, 2])
    await firmware.exchange(10)


@test
async def other_streams_are_ignored(dut):
    bench, firmware, _ = await Firmware.online(dut)
    bench.management.send(UartData(words=(0x140, 0x184), stream=3))
    bench.management.heard.clear()
    await bench.flit_times(10)
    assert (bench.management.heard, firmware.received) == ([], [])
    await firmware.exchange(10)


@test
async def its_reset_is_forty_no_ops_and_a_request(dut):
    bench, firmware, uart = await Firmware.online(dut)
    await firmware.exchange(7)
    firmware.reader.stall, uart.reading = 1.0, False
    uart.to_send += words(9)
    await bench.rest()
    bench.management.heard.clear()
    firmware.reading.cancel()  # the reset withdraws the word on offer
    await bench.pulse(dut.uart_reset)
    await bench.flit_times(2)
    assert dut.status_uart_resetting.value
    bench.management.send(DeviceId())  # its answer must wait
    await firmware.write(words(3))
    await bench.until(lambda: not dut.status_uart_resetting.value, within=40)
    await bench.rest()
    heard = bench.management.heard
    assert heard[:40] == [NoOp()] * 40
    assert isinstance(heard[40], UartReset)
    assert set(heard[41:]) == {DeviceId(ack=1), UartCredit(count=bench.config.uart_words)}
    firmware.reader.stall, uart.reading = 0.0, True
    cocotb.start_soon(firmware.read())
    await firmware.exchange(150)
    bench.expect()


@test
async def a_reset_in_the_midst_of_data_leaves_the_stream_in_step(dut):
    bench, firmware, uart = await Firmware.online(dut)
    uart.to_send += words(100)
    await firmware.write(words(100))
    await bench.pulse(dut.uart_reset)
    await bench.until(lambda: bench.heard(UartReset), within=40)
    await bench.rest()
    await firmware.exchange(150)
    bench.expect()


@test
async def an_unanswered_reset_is_repeated(dut):
    bench, firmware, uart = await Firmware.online(dut, settings_ack_timeout=12)
    uart.answers_reset = False
    await bench.pulse(dut.uart_reset)
    await bench.until(lambda: bench.heard(UartReset))
    bench.management.send(UartResetResponse(status=1))
    await bench.flit_times(110)
    assert (len(bench.heard(UartReset)), dut.status_uart_resetting.value) == (1, 1)
    uart.answers_reset = True
    await bench.until(lambda: not dut.status_uart_resetting.value, within=40)
    assert (len(bench.heard(NoOp)), len(bench.heard(UartReset))) == (80, 2)
    await firmware.exchange(40)


@test
@cocotb.parametrize(both=[False, True])
async def it_answers_the_partners_reset(dut, both):
    bench, firmware, uart = await Firmware.online(dut)
    await firmware.exchange(50)
    await bench.rest()
    uart.reset()
    if both:
        await bench.pulse(dut.uart_reset)
    await bench.until(lambda: not uart.resetting, within=40)
    await bench.rest()
    assert bench.heard(UartResetResponse) == [UartResetResponse()]
    assert uart.room == bench.config.uart_words
    await firmware.exchange(150)
    bench.expect()


@test
async def a_flood_of_uart_data_starves_no_other_class(dut):
    bench, firmware, _ = await Firmware.online(dut)
    flood = cocotb.start_soon(firmware.write(words(500)))
    await bench.flit_times(15)
    bench.management.heard.clear()
    for message in TlRate(rate=31250), DeviceId(), PortNumber():
        bench.management.send(message)
    await bench.flit_times(30)
    kinds = [type(message) for message in bench.management.heard]
    first = next(n for n, kind in enumerate(kinds) if kind is not UartData)
    assert set(kinds[first : first + 5 : 2]) == {TlRate, DeviceId, PortNumber}
    assert kinds[first + 1 : first + 5 : 2] == [UartData] * 2
    await flood
