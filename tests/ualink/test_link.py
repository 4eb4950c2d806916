"""``podlink link``: two cores under the C++ harness. All tests share one compiled core."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from podlink.ualink import UalinkDlConfig
from podlink_cli.main import main
from podlink_flow.errors import InputError
from podlink_sim.link import LinkSettings, replay_flits_needed, run_link, simulate
from podlink_sim.link.report import report
from podlink_sim.link.sizing import replay_limit, stock_buffer

from .manual import MANUAL, SNIPPETS

RESTARTS = Path(__file__).with_name("restarts") / "main.cpp"
BUFFER = UalinkDlConfig().replay_flits


def run(**settings):
    result = run_link(LinkSettings(**settings))
    assert result.ok, result.problems
    assert result.delivered == result.sent == result.counters["rx_tl_flits"]
    return result


def with_netlist(monkeypatch, change):
    netlist = simulate._netlist
    monkeypatch.setattr(simulate, "_netlist", lambda *arguments: map(change, netlist(*arguments)))


def test_a_clean_wire_runs_at_the_rate_of_the_format():
    result = run(flits=15_700)
    assert result.a_to_b.rate == result.b_to_a.rate == pytest.approx(157 / 160, abs=1e-4)
    assert (result.bit_errors, result.replays) == (0, 0)


@pytest.mark.parametrize(("load", "delay", "worst"), [(1, 0, 25), (1, 33, 25), (0.02, 0, 24)])
def test_the_latency_is_exact(load, delay, worst):
    latency = run(flits=round(3000 * load), load=load, delay=delay).latency_cycles
    assert (latency.min - delay, latency.max - delay) == (23, worst)


def test_each_direction_has_its_load():
    result = run(flits=3000, load=0.5, return_load=0.1)
    assert (result.a_to_b.delivered, result.b_to_a.delivered) == (3000, 600)
    assert (result.a_to_b.rate, result.rate) == pytest.approx((0.5, 0.1), rel=0.1)
    one_way = run(flits=1000, return_load=0)
    assert (one_way.b_to_a.sent, one_way.rate) == (0, one_way.a_to_b.rate)


def test_control_flits_take_their_share():
    result = run(flits=20_500, control_flits=True, replay_flits=BUFFER)
    assert result.cycles - run(flits=20_500).cycles == 20


def test_the_buffer_that_it_names_is_enough_in_every_phase_and_no_more():
    def fills(delay, seed):
        return run(flits=1200, delay=delay, seed=seed, replay_flits=BUFFER).counters[
            "tx_buffer_full"
        ]

    longest = max(delay for delay in range(1000) if replay_flits_needed(delay) <= BUFFER)
    assert not any(fills(longest, seed) for seed in range(1, 11))
    assert any(fills(longest + 1, seed) for seed in range(1, 11))


def test_a_small_buffer_limits_the_rate_as_the_report_says():
    result = run(flits=20_000, delay=693, replay_flits=BUFFER)
    assert result.replay_flits_needed == 3 * BUFFER
    assert result.rate == pytest.approx(157 / 160 / 3, rel=0.03)
    assert "about 33%" in " ".join(report(result).split())


@pytest.mark.parametrize(
    ("noise", "counter"),
    [
        ({"bit_error_rate": 1e-5}, "bad_crc"),
        ({"bit_error_rate": 0.04, "burst": 20_000, "interleave": 1, "load": 0.4}, "bad_crc"),
        ({"bit_error_rate": 0.03, "burst": 33_000, "fec_marks": True}, "bad_fec"),
    ],
)
def test_errors_are_as_asked_and_all_are_caught(noise, counter):
    result = run(flits=12_000, delay=15, replay_limit=25, **noise)
    assert result.bit_errors / result.dl_flits / 5120 == pytest.approx(
        noise["bit_error_rate"], rel=0.35
    )
    assert 0 <= result.damaged_flits - result.counters[counter] <= 6  # some are still on the wire
    assert result.replays > 10


def test_a_seed_gives_the_same_run_again():
    def outcome(seed):
        result = run(flits=2000, bit_error_rate=1e-5, seed=seed)
        return replace(result, cycles_per_second=0, settings=None)

    assert outcome(5) == outcome(5) != outcome(15)


@pytest.mark.parametrize(
    "link",
    [
        {"delay": 7, "seed": 2},
        {"delay": 40, "seed": 2},
        {"delay": 200, "seed": 3},
        {"delay": 20, "seed": 5, "bit_error_rate": 2e-6},
        {"load": 0.3},
        {"delay": 200, "load": 0.002, "seed": 4},
    ],
)
def test_either_end_may_be_reset_at_any_time(link):
    settings = LinkSettings(flits=25, **link)
    summary = simulate.simulate(settings, UalinkDlConfig(), main=RESTARTS).summary
    assert (summary.problems, summary.totals["resets"]) == ([], 25)


def test_the_check_sees_a_flit_that_was_never_sent(monkeypatch):
    # Each end hears itself, while the harness still expects the other's flits.
    def loop_back(line):
        ends = {"source=a sink=b": "source=a sink=a", "source=b sink=a": "source=b sink=b"}
        old = next((old for old in ends if f"wire_of_flits {old}" in line), None)
        return line.replace(old, ends[old]) if old else line

    with_netlist(monkeypatch, loop_back)
    result = run_link(LinkSettings(flits=100))
    assert not result.ok
    assert "after 0 good TL flits, one came that was never sent" in result.problems[0]


def test_a_link_that_goes_down_says_why(monkeypatch):
    timeout = "tie sink=a.settings_ack_timeout at=0 bits=01\n"
    with_netlist(monkeypatch, lambda line: line.replace("simulate ", timeout + "simulate "))
    result = run_link(LinkSettings(flits=100))
    assert not result.ok
    assert "end a went down for the reason ACK_TIMEOUT" in " ".join(report(result).split())


def test_the_command(capsys):
    assert main(["link", "--delay-ns", "51.2", "--flits", "1e3", "--fec-marks", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], result["delivered"], result["latency_cycles"]["min"]) == (True, 2000, 63)
    assert result["replay_flits_needed"] == 14
    assert [key for key in result if f"`{key}`" not in MANUAL] == []
    assert main(["link", "--flits", "1"]) == 0
    assert "every bit is right" in capsys.readouterr().out


def test_the_manuals_snippet_runs(capsys):
    exec(SNIPPETS[0], {})
    assert capsys.readouterr().out.endswith(" 14\n")


def test_the_report_warns_of_a_limit_within_the_round_trip():
    def said(**settings):
        return " ".join(report(run(flits=100, delay=100, **settings)).split())

    assert "repeated after 96 flit times counters" in said()
    assert "settings_replay_limit=5 to match; within the round trip of 26" in said(replay_limit=5)


def test_a_hopeless_wire_fails(capsys, monkeypatch):
    monkeypatch.setattr(simulate, "_PATIENCE", 2000)
    assert main(["link", "--bit-error-rate", "0.5"]) == 1
    assert "FAILED: the link is not up after 2000 cycles" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--delay -1", "--delay must be a whole number from 0 to 4900, not -1"),
        ("--delay 2.5", "--delay must be a whole number"),
        ("--delay 1 --delay-ns 1", "give --delay or --delay-ns, not both"),
        ("--delay-ns 9000", "--delay-ns must be at most 6272 at 400 Gb/s"),
        ("--bit-error-rate nan", "--bit-error-rate must be a number from 0 to 0.5"),
        ("--burst many", "--burst must be a whole number from 1 to 10000000, not 'many'"),
        ("--replay-flits 256", "--replay-flits must be a whole number from 0 to 255"),
        ("--load 0", "--load must be a number from 1e-06 to 1"),
        ("--flits 1e400", "--flits must be a whole number from 1 to 500000000"),
        ("--flits 1e6 --load 1e-5", "--flits must be at most 10000 if --load is 1e-05"),
        ("--ber 1e-6", "unrecognized arguments: --ber 1e-6; see `podlink link --help`"),
        ("--interleave 3", "--interleave must be one of 1, 2, 4"),
    ],
)
def test_a_bad_value_is_refused_with_its_limit(capsys, arguments, message):
    assert main(["link", *arguments.split()]) == 2
    assert capsys.readouterr().err.startswith(f"podlink: {message}")


def test_the_function_refuses_them_too():
    with pytest.raises(InputError, match=r"^burst must be a whole number"):
        LinkSettings(burst=True)


@pytest.mark.parametrize("delay", [0, 213, 214, 700, 1300, 4900])
def test_the_default_buffer_and_limit_cover_the_round_trip(delay):
    needed = replay_flits_needed(delay)
    assert stock_buffer(delay) >= min(needed, 255)
    assert needed + 16 <= replay_limit(delay, UalinkDlConfig(replay_flits=2)) <= 1023
