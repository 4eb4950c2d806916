import pytest

from podlink_boards.crossings import CrossingTiming, check_crossings
from podlink_flow.errors import RunError

DOMAINS = {"$glbnet$a": "sync", "$glbnet$b": "rx"}
REPORT = {
    "critical_paths": [
        {"from": source, "to": sink, "path": [{"delay": 0.5}, {"delay": wire}]}
        for source, sink, wire in [
            ("posedge $glbnet$a", "posedge $glbnet$a", 19.0),
            ("posedge $glbnet$a", "posedge $glbnet$b", 7.5),
            ("posedge $glbnet$b", "posedge $glbnet$a", 7.6),
            ("negedge $glbnet$b", "posedge $glbnet$a", 1.0),
            ("<async>", "posedge $glbnet$b", 12.0),
        ]
    ]
}


def limit(source, sink):
    return f'MULTICYCLE FROM CLKNET "{source}_clock" TO CLKNET "{sink}_clock" 8 NS;\n'


def test_each_limit_meets_its_slowest_path():
    constraints = limit("sync", "rx") + limit("rx", "sync") + "# " + limit("sync", "sync")
    crossings = check_crossings(constraints, REPORT, DOMAINS)
    assert crossings == {"sync to rx": CrossingTiming(8, 8), "rx to sync": CrossingTiming(8, 8.1)}
    assert [crossing.met for crossing in crossings.values()] == [True, False]


def test_a_limit_that_matches_nothing_is_an_error():
    with pytest.raises(RunError, match="from sync to tx, and there are none"):
        check_crossings(limit("sync", "tx"), REPORT, DOMAINS)


@pytest.mark.parametrize(
    ("right", "wrong"), [("8 NS", "8ns"), ("8 NS", "8.. NS"), ("TO", "T0"), ("MULTI", "multi")]
)
def test_a_mistyped_limit_is_an_error(right, wrong):
    with pytest.raises(RunError, match="must have the form"):
        check_crossings(limit("sync", "rx").replace(right, wrong), REPORT, DOMAINS)
