"""Proves, for all time, exactly-once delivery and the conservation of credits."""

import inspect
import textwrap
from dataclasses import replace

import pytest

from podlink.ethernet.retry import RetryConfig
from podlink.ethernet.retry.receiver import RetryReceiver
from podlink.ethernet.retry.sender import RetrySender
from podlink.lib.credits import CreditCounter, CreditReturner

from .conservation import Conservation
from .delivery import Delivery
from .invariant import Invariant
from .prover import Claim

# The least that takes a frame. The next takes new ones while others are unacknowledged.
LEAST = RetryConfig(
    width=8, store_beats=4, store_frames=3, frame_beats=2, spacing_beats=1, sequence_bits=3
)
LARGER = replace(LEAST, store_beats=8, store_frames=4, sequence_bits=4)
STEPS = 4  # the deepest pipeline that the invariant leaves to induction
REACH = 40  # cycles that are enough for a handshake, a few frames and a replay or a flush


def slow(*values, **options):
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def promises(m, design):
    return design.promises.values()


def promises_and_invariant(m, link):
    return [*link.promises.values(), *Invariant(m, link).facts().values()]


def never(goal):
    return lambda m, design: [~design.goals[goal]]


def rewrite(monkeypatch, core, method, old, new):
    """Breaks a method of ``core``, by replacing a piece of its source."""
    function = getattr(core, method)
    source, scope = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(old) == 1
    exec(source.replace(old, new), function.__globals__, scope)
    monkeypatch.setattr(core, method, scope[method])


@pytest.mark.parametrize("config", [pytest.param(LEAST, id="least"), slow(LARGER, id="larger")])
def test_each_frame_arrives_exactly_once(tmp_path, config):
    assert Claim(Delivery(config), promises_and_invariant, tmp_path).is_inductive(STEPS)


@pytest.mark.parametrize("goal", ["a replay mends a frame", slow("delivery after a flush")])
def test_delivery_reaches_its_hard_states(tmp_path, goal):
    assert Claim(Delivery(LEAST), never(goal), tmp_path).fails_within(REACH)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param((RetryReceiver, "_filter", " & ~self.damaged", ""), id="damage_is_accepted"),
        slow((RetrySender, "_measure_room", "beats - ROOM_LAG", "beats"), id="the_store_overflows"),
        slow((RetrySender, "_decide", "Elif(~self.init_queued)", "Else()"), id="an_init_is_late"),
    ],
)
def test_a_broken_link_breaks_a_promise_and_the_proof(tmp_path, monkeypatch, fault):
    rewrite(monkeypatch, *fault)
    assert Claim(Delivery(LEAST), promises, tmp_path).fails_within(REACH)
    assert not Claim(Delivery(LEAST), promises_and_invariant, tmp_path).is_inductive(STEPS)


def test_credits_are_conserved(tmp_path):
    assert Claim(Conservation(), promises, tmp_path).holds()


def test_credits_come_to_rest_after_a_recovery(tmp_path):
    assert not Claim(Conservation(), never("rest after a recovery"), tmp_path).holds()


def test_an_update_that_passes_a_frame_makes_credits(tmp_path):
    assert not Claim(Conservation(in_order=False), promises, tmp_path).holds()


def test_a_counter_that_forgets_its_lag_overspends(tmp_path, monkeypatch):
    monkeypatch.setattr(CreditCounter, "LAG", CreditCounter.LAG - 1)
    assert not Claim(Conservation(), promises, tmp_path).holds()


def test_a_returner_that_ignores_totals_loses_credits(tmp_path, monkeypatch):
    rewrite(monkeypatch, CreditReturner, "elaborate", "consumed.eq(self.total), ", "")
    assert not Claim(Conservation(), promises, tmp_path).holds()
