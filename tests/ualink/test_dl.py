import re
from pathlib import Path

import pytest

from podlink.ualink import UalinkDl, UalinkDlConfig
from podlink_sim.cocotb import run_bench

from .manual import SNIPPETS

BENCHES = ("framing", "traffic", "replay", "bad_input", "restart", "state", "message", "uart")


def run(config, benches, folder, first=(), **options):
    modules = ",".join([*first, *(f"{__package__}.{bench}_bench" for bench in benches)])
    run_bench(UalinkDl(config), modules, folder, parameters=config, **options)


def test_the_widest_window(tmp_path, monkeypatch):
    (tmp_path / "manual_bench.py").write_text(SNIPPETS[1])
    monkeypatch.syspath_prepend(tmp_path)
    run(UalinkDlConfig(replay_flits=255), BENCHES, tmp_path, first=["manual_bench"])


def test_small_buffers_behind_a_gearbox(tmp_path):
    config = UalinkDlConfig(replay_flits=3, phy_width=128, uart_words=2)
    tests = "traffic_bench|words_cross|first_credit|without_credit"
    run(config, ["traffic", "uart"], tmp_path, tests=tests)


@pytest.mark.slow
@pytest.mark.parametrize("width", [64, 256])
def test_the_other_phy_widths(tmp_path, width):
    run(UalinkDlConfig(phy_width=width), ["traffic"], tmp_path)


def test_a_bench_moves_every_counter():
    benches = "".join(path.read_text() for path in Path(__file__).parent.glob("*bench.py"))
    assert [name for name in UalinkDl.COUNTERS if not re.search(rf'\b{name}[="]', benches)] == []


@pytest.mark.parametrize(
    ("field", "value"),
    [("replay_flits", 0), ("replay_flits", 256), ("phy_width", 32), ("uart_words", 100)],
)
def test_a_bad_parameter_is_named(field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        UalinkDlConfig(**{field: value})
