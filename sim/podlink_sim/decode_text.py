"""The readable form of decoded frames."""

import enum
from collections.abc import Iterable, Iterator

from podlink.memory.port import AtomicOp, Status

from .codecs import Opcode, ReturnCode, SueOp
from .codecs.ualoe import ENABLES
from .codecs.upli import UpliCommand, UpliStatus
from .decode_transport import Fields

_SHOWN_BYTES = 16
_ANSWER = 0x30  # with delivery ACKs, the opcode of a response that travels as a command
_DATA_TYPES = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "f32", "f64")
_PACKET_NUMBERS = (
    "psn",
    "ack_psn",
    "cack_psn",
    "nack_psn",
    "expected_psn",
    "clear_psn",
    "rev_cack",
    "code",
)
_RDMA_NUMBERS = ("qp", "psn", "syndrome", "reason")
_ENTRY_FLAGS = ("more", "signed", "masked", "last", "poison")
_PACKET_FLAGS = (
    "ar",
    "retx",
    "syn",
    "ecn_echo",
    "retx_echo",
    "probe",
    "please_close",
    "please_clear",
)


def describe(frames: Iterable[Fields]) -> Iterator[str]:
    """Lines of text for each frame, and then a count."""
    total = damaged = 0
    for frame in frames:
        yield _summary(frame)
        yield from (f"    {line}" for line in _details(frame))
        total += 1
        damaged += (
            "error" in frame or frame["crc_ok"] is False or frame["fcs"] in ("bad", "poisoned")
        )
    yield f"{total:,} frame{'s' * (total != 1)}, {damaged:,} damaged or malformed"


def _summary(frame: Fields) -> str:
    words = [f"#{frame['number']}"]
    if frame["time_ns"] is not None:
        words.append(f"{frame['time_ns']:,} ns")
    if "source" in frame and not frame["encapsulation"].startswith("ufh"):
        words.append(f"{frame['source']} > {frame['destination']}")
    words += [f"{frame['length']} bytes", f"FCS {frame['fcs'] or 'absent'}"]
    if frame["crc_ok"] is not None:
        words.append("CRC good" if frame["crc_ok"] else "CRC bad")
    elif frame["transport"] == "sue-t":
        words.append("CRC unknown: it gives the PSN")
    return "  ".join(words)


def _details(frame: Fields) -> Iterator[str]:
    if (tci := frame.get("tci")) is not None:
        yield f"VLAN id={tci & 0xFFF} priority={tci >> 13}"
    yield from _network(frame)
    if frame["transport"] and "type" in frame:
        yield from {"sue-t": _suet, "rdma": _rdma}.get(frame["transport"], _sue)(frame)
    if "error" in frame:
        yield f"cannot decode: {frame['error']}"


def _network(frame: Fields) -> Iterator[str]:
    if esun := frame.get("esun"):
        label = f"{esun['flow_label']:#06x}" if esun["flow_valid"] else "none"
        yield "ESUN cos={cos} ecn={ecn} ttl={ttl} user={user} label={0}".format(label, **esun)
    elif ufh := frame.get("ufh"):
        hops = "" if ufh["hop_limit"] is None else f" hop_limit={ufh['hop_limit']}"
        line = "UFH_{0} {source:#x} > {destination:#x} dscp={dscp} ecn={ecn}{1}"
        yield line.format(frame["encapsulation"].removeprefix("ufh"), hops, **ufh)
    elif udp := frame.get("udp"):
        ends = "{source}:{source_port} > {destination}:{destination_port}".format(**udp)
        yield "UDP {0} dscp={dscp} ecn={ecn} ttl={ttl}".format(ends, **udp)
    elif frame.get("type") == "cc_update":
        counts = enumerate(frame["consumed"], frame["first_vc"])
        yield " ".join(["CC_Update", *(f"vc{vc}={count}" for vc, count in counts if count)])
    elif frame.get("type") == "pfc":
        times = [(n, time) for n, time in enumerate(frame["quanta"]) if time is not None]
        yield " ".join(["PFC", *(f"priority{n}={time or 'resume'}" for n, time in times)])
    elif frame["encapsulation"] == "mac-control":
        yield "MAC control"
    elif frame["encapsulation"] == "other" and "ethertype" in frame:
        yield f"EtherType {frame['ethertype']:#06x}: not ESUN, UFH or podlink's UDP"


def _suet(frame: Fields) -> Iterator[str]:
    yield _packet(frame)
    yield from (f"  {_command(command)}" for command in frame.get("commands", ()))
    for response in frame.get("responses", ()):
        yield f"  {_name(ReturnCode, response['code'])} {_data(response['data'])}".rstrip()


def _rdma(frame: Fields) -> Iterator[str]:
    keys = _RDMA_NUMBERS + ("base", "map") * bool(frame.get("map"))
    words = [f"{key}={frame[key]:#x}" for key in keys if key in frame]
    words += [flag for flag in ("ack_request", "retx", "ecn_echo") if frame.get(flag)]
    yield " ".join(["RDMA", frame["type"], *words])
    for write in frame.get("commands", ()):
        line = "  write {length} bytes at {address:#x} key={key:#x}".format(**write)
        line += "" if write["immediate"] is None else f" immediate={write['immediate']:#x}"
        yield f"{line} {_data(write['data'])}".rstrip()


def _sue(frame: Fields) -> Iterator[str]:
    if frame["transport"] == "sue-lite":
        yield "SUE Lite {type} vc={vc}".format(**frame)
    else:
        line = "SUE {type} vc={vc} xpu={xpu} partition={partition} npsn={npsn:#x}".format(**frame)
        line += " retx" * frame["retx"]
        yield line + f" {_name(SueOp, frame['op'])}={frame['apsn']:#x}" * bool(frame["op"])
    for each in frame.get("commands") or frame.get("responses", ()):
        if frame["type"] == "opaque":
            words = [f"control={each['control'] or 'none'}", f"{each['length']} bytes"]
        elif frame["mapping"] == "ualoe":
            words = _upli(each)
        elif frame["type"] == "response":
            words = [_name(Status, each["status"]), f"tag={each['tag']:#x}"]
        else:
            words = [_name(Opcode, each["opcode"])]
            if each["opcode"] in (Opcode.ATOMIC, Opcode.FETCHING_ATOMIC):
                words.append(_name(AtomicOp, each["detail"]))
            words.append("{length} bytes at {address:#x} tag={tag:#x}".format(**each))
            words += [f"extra={each['extra']:#x}"] if each["extra"] is not None else []
        words += [flag for flag in _ENTRY_FLAGS if each.get(flag)]
        yield "  " + " ".join([*words, _data(each["data"])]).rstrip()


def _upli(entry: Fields) -> list[str]:
    if "status" in entry:
        words = ["UALoE", _name(UpliStatus, entry["status"]), f"offset={entry['offset']}"]
    else:
        kind = "byte_enables" if entry["opcode"] == ENABLES else _name(UpliCommand, entry["cmd"])
        words = ["UALoE", kind, "{length} bytes at {address:#x} attr={attr:#x}".format(**entry)]
    return [*words, "vc={vc} tag={tag:#x}".format(**entry)]


def _packet(frame: Fields) -> str:
    words = [frame["type"], f"spdcid={frame['spdcid']:#x}", f"dpdcid={frame['dpdcid']:#x}"]
    words += [f"{key}={frame[key]:#x}" for key in _PACKET_NUMBERS if frame.get(key) is not None]
    if frame.get("clear_offset"):
        words.append(f"clear_offset={frame['clear_offset']}")
    return " ".join(words + [flag for flag in _PACKET_FLAGS if frame.get(flag)])


def _command(command: Fields) -> str:
    if command["opcode"] == _ANSWER and len(command["extension"]) == 8:
        code, (psn, index) = int(command["extension"][:2], 16), divmod(command["address"], 16)
        answer = f"answer to command {index} of psn={psn:#x}: {_name(ReturnCode, code)}"
        return f"{answer} {_data(command['data'])}".rstrip()
    words = [_name(Opcode, command["opcode"])]
    if atomic := command["atomic"]:
        data_type = dict(enumerate(_DATA_TYPES)).get(atomic["data_type"])
        words += [_name(AtomicOp, atomic["operation"]), data_type or f"{atomic['data_type']:#04x}"]
    words.append(f"{command['length']} bytes at {command['address']:#x}")
    words += [f"{key}={command[key]}" for key in ("job", "dc", "ie", "extension") if command[key]]
    data = command["data"]
    if atomic and atomic["operation"] >= AtomicOp.CAS_EQ.value and command["length"] == 32:
        return " ".join([*words, f"c={int(data[:32], 16):#x}", f"x={int(data[32:], 16):#x}"])
    return " ".join([*words, _data(data)]).rstrip()


def _data(digits: str) -> str:
    more = "..." * (len(digits) > 2 * _SHOWN_BYTES)
    return f"data={digits[: 2 * _SHOWN_BYTES]}{more}" if digits else ""


def _name(codes: type[enum.Enum], code: int) -> str:
    try:
        return codes(code).name.lower()
    except ValueError:
        return f"{code:#04x}"
