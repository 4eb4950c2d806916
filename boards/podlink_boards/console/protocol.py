"""The words of the console's protocol, which the RTL and ``podlink measure`` share."""

PROTOCOL = 1

SETTING_LETTERS = {"pattern": "p", "op": "o", "size": "s", "load": "l", "count": "n", "seed": "x"}
RUN, STOP, COUNTERS, IDENTIFY = "r", "q", "c", "i"

RESULTS = (
    "completed",
    "failed",
    "status",
    "mismatches",
    "bytes",
    "cycles",
    "latency_min",
    "latency_max",
    "latency_sum",
)
"""The fields of an XPU's line in a report."""

PASSED, FAILED, STOPPED = "PASS", "FAIL", "STOPPED"
OK, RUNNING, WAITING, SELF_TESTING = "ok", "running", "waiting for the link", "self-test"
STUCK = "stuck: no transaction completes"
