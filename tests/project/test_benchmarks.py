import pytest

from benchmarks.__main__ import discover, report
from benchmarks.figures import Figure


@pytest.mark.parametrize(
    ("figure", "met", "words"),
    [
        (Figure("rate", 95, "%", at_least=95), True, "1 of 1 targets met"),
        (Figure("rate", 94.999, "%", at_least=95), False, "MISSED"),
        (Figure("latency", 121, "cycles", at_most=120), False, "at most 120"),
        (Figure("latency", float("nan"), at_most=120), False, "MISSED"),
        (Figure("area", 1771, "LUTs"), True, "1,771 LUTs"),
    ],
)
def test_a_miss_fails_the_run(capsys, figure, met, words):
    assert report({"only": lambda: [figure]}) == met
    assert words in capsys.readouterr().out


def test_a_broken_or_empty_benchmark_fails_and_the_rest_still_run(capsys):
    assert not report({"broken": lambda: 1 / 0, "empty": list, "good": lambda: [Figure("x", 7)]})
    out = capsys.readouterr().out
    assert "broken failed; empty failed" in out
    assert "  x " in out


def test_the_benchmarks_are_found():
    assert "crossbar" in discover()
    assert "figures" not in discover()
