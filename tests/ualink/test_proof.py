"""Exactly-once delivery, with SymbiYosys, at the standard's own sizes."""

import pytest

from podlink.ualink import UalinkDlConfig
from podlink.ualink.dl.config import MAX_REPLAY_FLITS

from .proof.checker import holds
from .proof.induction import Induction
from .proof.link import Link
from .proof.scenario import Scenario
from .proof.standard_receiver import StandardReceiver

FLITS = UalinkDlConfig().replay_flits

# A round trip of 24 flits, under the standard's limit of 50. A flit is lost, then the head of its
# replay, and then the head of a replay that the receiver no longer needs.
THREE_LOSSES = {"noisy": [4, 5, 28, 29, *range(97, 104)], "delay": 16}


def induction_holds(link, directory):
    return holds(Induction(link), directory, cycles=2, from_any_state=True)


@pytest.mark.parametrize("flits", [1, FLITS, MAX_REPLAY_FLITS])
def test_what_is_delivered_is_a_prefix_of_what_was_sent(tmp_path, flits):
    assert induction_holds(Link(flits), tmp_path)


def test_the_induction_fails_for_the_standard_receiver(tmp_path):
    assert not induction_holds(Link(FLITS, StandardReceiver), tmp_path)


def test_the_standard_receiver_delivers_a_duplicate(tmp_path):
    scenario = Scenario(Link(FLITS, StandardReceiver), "duplicate", **THREE_LOSSES)
    assert not holds(scenario, tmp_path, cycles=110)


@pytest.mark.parametrize(
    ("goal", "flits", "noisy", "cycles"),
    [
        ("replay", FLITS, range(8), 40),
        ("full buffer", 8, range(8), 20),
        ("wrap in a replay", FLITS, range(508, 511), 545),
    ],
)
def test_cover(tmp_path, goal, flits, noisy, cycles):
    scenario = Scenario(Link(flits), goal, noisy=noisy, delay=16)
    assert not holds(scenario, tmp_path, cycles=cycles)
