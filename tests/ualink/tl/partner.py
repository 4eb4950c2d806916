"""The far end of a link, in Python. It uses every freedom of the format, and checks every flit."""

import random
from collections import Counter, deque
from dataclasses import replace

from podlink_sim.codecs.ualink_tl import NOP, RELEASED, SHARED, Parcel, TlDecoder, TlEncoder
from podlink_sim.codecs.ualink_tl_compression import (
    AddressCache,
    compress_response,
    expand_response,
)
from podlink_sim.codecs.ualink_tl_fields import REQUEST_FIELDS, Flow

KINDS = ("request", "response")
LIMITS = {"request": 4, "response": 8}


def pool(commands, data):
    """Buffers of so many pool credits for both kinds."""
    return {(name, None): data if "data" in name else commands for name in Flow.CLASSES}


def kind_of(field):
    return "request" if isinstance(field, REQUEST_FIELDS) else "response"


def price(field):
    kind, vc = kind_of(field), None if field.pool else field.vc
    return Counter({(f"{kind}_commands", vc): 1, (f"{kind}_data", vc): field.beats})


class Partner:
    """One connection. It sends what is in ``to_send``, and lists what it gets in ``received``.

    ``buffers`` are the credits that it gives. It keeps those that the kinds in ``keeping`` spend.
    ``seen`` counts the kinds of field and half in both directions.
    """

    def __init__(self, buffers, *, rows, send_row, receive_row, shared=False, messages=0.0):
        self.to_send = {kind: deque() for kind in KINDS}
        self.received = {kind: [] for kind in KINDS}
        self.sent = {kind: [] for kind in KINDS}  # as they should come out
        self.keeping = set()
        self.seen = Counter()
        self.credits = Counter()  # that the core has given
        self.given = Counter()  # that the core holds
        self.owed = Counter(buffers)
        self.released = self.announced = False
        self.rows, self.shared, self.messages = rows, shared, messages
        self._encoder, self._decoder = TlEncoder(), TlDecoder()
        self._send_cache, self._receive_cache = AddressCache(send_row), AddressCache(receive_row)
        self._may_send, self._may_receive = dict(LIMITS), dict(LIMITS)
        self._kept = {kind: Counter() for kind in KINDS}

    def receive(self, flit):
        """Takes a flit from the core."""
        swap = self._decoder.owed == 1
        halves = self._decoder.feed(flit)
        assert swap or flit.message or any(flit.data) or halves[0].owner, "an empty flit"
        self.seen.update(["got swap"] * swap + [f"got {half.role}" for half in halves])
        for half in halves:
            if half.role == "message":
                assert (half.bits, self.released) == (RELEASED, False)
                self.released = True
        counts = Counter()
        for field in halves[0].fields.values():
            self.seen[f"got {type(field).__name__}"] += 1
            if isinstance(field, Flow):
                self.credits.update(field.grants())
                continue
            assert self.released, "traffic before the core's release"
            assert self.announced, "traffic before the partner's release"
            counts[kind_of(field)] += 1
            self.given.subtract(self._merged(price(field)))
            assert min(self.given.values()) >= 0, f"{field} overruns {self.given}"
        for kind, most in LIMITS.items():
            assert counts[kind] <= self._may_receive[kind], f"too many {kind}s"
            self._may_receive[kind] = min(most, self._may_receive[kind] - counts[kind] + 1)
            self.seen[f"got {counts[kind]} {kind}s"] += 1

        while self._decoder.parcels:
            parcel = self._decoder.parcels.popleft()
            if not isinstance(field := parcel.field, Flow):
                kind = kind_of(field)
                self._kept[kind] += price(field)
                expand = self._receive_cache.expand if kind == "request" else expand_response
                self.received[kind].append(replace(parcel, field=replace(expand(field), pool=0)))

    def _merged(self, credits):
        """With shared buffers, the two pools of data credits count as one."""
        merged = Counter()
        for key, count in credits.items():
            shares = self.shared and key == ("response_data", None)
            merged[("request_data", None) if shares else key] += count
        return merged

    def send(self):
        """The next flit for the core, or None."""
        for kind in set(KINDS) - self.keeping:
            self.owed += self._kept[kind]
            self._kept[kind].clear()
        encoder, parcels = self._encoder, {}
        lower, upper = (NOP if random.random() < self.messages else None for _ in range(2))
        if not self.announced and not self.owed:
            self.announced = True
            message = RELEASED | SHARED * self.shared
            lower, upper = random.choice(((message, upper), (lower, message)))
        elif encoder.takes_control and lower is None:
            parcels = self._fill_control()
            if encoder.owed and any(parcel.beats for parcel in parcels.values()):
                upper = None
        if not (parcels or encoder.owed or lower is not None or upper is not None):
            return None
        fields = [parcel.field for parcel in parcels.values()]
        self.seen.update(f"sent {type(field).__name__}" for field in fields)
        for kind, most in LIMITS.items():
            count = sum(not isinstance(f, Flow) and kind_of(f) == kind for f in fields)
            self._may_send[kind] = min(most, self._may_send[kind] - count + 1)
            self.seen[f"sent {count} {kind}s"] += 1
        return encoder.flit(parcels, lower=lower, upper=upper)

    def _fill_control(self):
        parcels, sector, counts, returned = {}, 0, Counter(), set()
        choices = random.choice([[*KINDS, "flow", "gap"]] * 3 + [["request"], ["response"]])
        if not (self.released and self.announced):
            choices = ["flow", "gap"]
        while sector < 8:
            choice, parcel = random.choice(choices), None
            if choice == "flow":
                parcel = self._flow(returned)
            elif choice in KINDS and counts[choice] < self._may_send[choice]:
                parcel = self._next_parcel(choice, sector)
            if parcel:
                parcels[sector] = parcel
                counts[choice] += 1
            sector += parcel.field.SECTORS if parcel else 1
        return parcels

    def _flow(self, returned):
        members = {}
        for name in Flow.CLASSES:
            if keys := [key for key in self.owed if key[0] == name and key not in returned]:
                _, vc = key = random.choice(keys)
                count = min(self.owed[key], 31 if "data" in name else 7)
                members |= {name: count, f"{name}_kind": int(vc is not None)}
                members[f"{name}_vc"] = random.randrange(4) if vc is None else vc
                returned.add(key)
                self.owed -= Counter({key: count})
                self.given.update(self._merged({key: count}))
        return Parcel(Flow(**members)) if members else None

    def _next_parcel(self, kind, sector):
        if not self.to_send[kind]:
            return None
        parcel, cache = self.to_send[kind][0], self._send_cache
        field = replace(parcel.field, pool=1)
        if kind == "request":
            short = getattr(field, cache.row) < self.rows and cache.compress(field)
            field = replace(field, load=random.getrandbits(1), way=random.randrange(4))
        else:
            short = compress_response(field)
        field = short if short and random.random() < 0.9 else field
        if sector % field.SECTORS or not price(field) <= self.credits:
            return None
        self.credits.subtract(price(field))
        self.to_send[kind].popleft()
        expanded = cache.expand(field) if kind == "request" else expand_response(field)
        self.sent[kind].append(replace(parcel, field=replace(expanded, pool=0)))
        return replace(parcel, field=field)
