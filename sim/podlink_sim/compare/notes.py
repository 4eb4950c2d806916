"""Says where a comparison's conditions are not equal, and what its figures are not."""

from collections.abc import Iterator, Mapping

from podlink_flow.errors import InputError

from ..pod import Scenario
from .conditions import Case, Conditions


def notes(conditions: Conditions, workloads: Mapping[str, Case]) -> Iterator[str]:
    """``workloads`` has the user's own on each fabric."""
    for fabric, own in workloads.items():
        if isinstance(own, InputError):
            yield f"{fabric} cannot run this workload: {own}"
        else:
            yield from (f"{fabric} {text}" for text in _differences(conditions, own))
    yield (
        "These are podlink's implementations, not any vendor's. Time is cycles at "
        f"{conditions.links.pod.clock_mhz:.10g} MHz plus the stated delays. It is not a "
        "measurement of silicon."
    )


def _differences(conditions: Conditions, own: Scenario) -> Iterator[str]:
    default, size = Scenario(), own.workload.size
    if unheeded := [key for key in own.fabric.ignores if own[key] != default[key]]:
        yield f"ignores {', '.join(unheeded)}, so there the conditions are not equal."
    if own.link.replay_bytes > (most := own.fabric.most_replay_bytes):
        yield f"has a replay buffer of only {most:,} bytes."
    if "workload.count" in own.ignored:
        return
    if size != (asked := conditions.asked["size"]):
        yield (
            f"cuts each {asked:,} bytes into pieces of {size:,}. Each piece picks its own target, "
            "and the workload's latencies are of a piece."
        )
    if size * own.workload.outstanding > conditions.as_dict()["in_flight_bytes"]:
        yield f"has a whole transfer of {size:,} bytes in flight, more than the others may."
