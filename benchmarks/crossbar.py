"""The crossbar's throughput and latency."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from podlink.crossbar import Crossbar, CrossbarConfig
from podlink_flow import tools, verilator
from podlink_flow.export import write_verilog

from .figures import Figure

HARNESS = Path(__file__).with_name("crossbar_traffic.cpp")
LEAST_THROUGHPUT = {1: 95, 5: 95, 10: 95, 67: 87}  # percent, by beats per packet
WARM_UP, CYCLES = 20_000, 300_000


def build(ports: int, folder: Path) -> Path:
    """Compiles the harness round a crossbar. Its data is narrow: width changes no cycle count."""
    source, waiver = write_verilog(Crossbar(CrossbarConfig(ports=ports, width=8)), "dut", folder)
    options = ["--cc", "--top-module", "dut", "--Mdir", ".", "-Wno-fatal"]
    verilator.verilate([*options, waiver, source], folder)
    each_port = "-DEACH_PORT(X)=" + " ".join(f"X({n:02})" for n in range(ports))
    runtime = verilator.Runtime(optimize=1)
    sources = [*sorted(folder.glob("*.cpp")), HARNESS]
    model = runtime.compile(sources, folder / "model.o", f"-I{folder}", each_port)
    return runtime.link([model], folder / "traffic")


def saturate(program: Path, shortest: int, longest: int, duty: int = 100) -> tuple[int, float]:
    """The latency of the first beat, and the throughput in percent of what the outputs take."""
    arguments = (shortest, longest, duty, WARM_UP, CYCLES)
    latency, share = tools.run([program, *map(str, arguments)]).split()
    return int(latency), round(100 * float(share), 1)


def traffic(ports: int) -> Iterator[Figure]:
    name = f"crossbar, {ports} ports"
    with TemporaryDirectory(prefix="podlink-") as folder:
        program = build(ports, Path(folder))
        for beats, least in LEAST_THROUGHPUT.items():
            _, throughput = saturate(program, beats, beats)
            yield Figure(f"{name}, uniform {beats}-beat packets", throughput, "%", at_least=least)
        latency, throughput = saturate(program, 1, 67)
        yield Figure(f"{name}, uniform packets of 1 to 67 beats", throughput, "%")
        _, throughput = saturate(program, 67, 67, duty=78)
        yield Figure(f"{name}, uniform 67-beat packets, outputs paced to 78%", throughput, "%")
        yield Figure(f"{name}, idle: first beat in to first beat out", latency, "cycles", at_most=5)


def measure() -> Iterator[Figure]:
    for ports in (4, 8, 16):
        yield from traffic(ports)
