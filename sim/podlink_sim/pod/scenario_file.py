"""Reads a scenario from a TOML file and from ``--set``."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from podlink.transport import SCHEDULERS
from podlink_flow.errors import InputError

from .rules import BadKeyError
from .scenario import RULES, SECTIONS, Scenario
from .text import nearest, open_text, quote

MAX_CHARACTERS = 1 << 20

_BOOLEAN = re.compile(r"(?im)^([^#=\n]+=\s*)(true|false)\b")
_ODD_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|[^\S\n\t]""")  # outside quotes
_HEADING = re.compile(r"\s*\[+([^\]]+)\]")
_ASSIGNMENT = re.compile(r"\s*([^#=]+)=")

_OTHER_NAMES = {
    "ber": "link.bit_error_rate",
    "cbfc": "link.flow_control",
    "credits": "link.flow_control",
    "ecn": "switch.ecn_bytes",
    "encapsulation": "pod.fabric",
    "go_back_n": "transport.retransmit",
    "llr": "link.retry",
    "pfc": "link.flow_control",
    "transport.retry": "transport.retransmit",
}
"""What the standards or the cores call a key, where its spelling is no help."""


@dataclass(frozen=True)
class Setting:
    """The value of one key, in that key's type if it can be."""

    key: str
    value: Any
    origin: str  # for messages


def load_scenario(
    path: str | PathLike[str] | None = None, settings: Mapping[str, object] | None = None
) -> Scenario:
    """The scenario in the file ``path``, or the default one, changed by ``settings``.

    ``settings`` maps keys such as ``link.delay_ns`` to values, or to their text as ``--set`` takes
    it. Raises ``InputError`` with the file, the line, the key and what it allows.
    """
    path = None if path is None else Path(path)
    return to_scenario(read_settings(path, settings), path)


def read_settings(path: Path | None, settings: Mapping[str, object] | None) -> dict[str, Setting]:
    """The keys that the file and ``settings`` name. Their values are not checked yet."""
    overrides = [override(key, value, path) for key, value in (settings or {}).items()]
    return {each.key: each for each in [*(_file_settings(path) if path else ()), *overrides]}


def check_each(settings: Iterable[Setting]) -> None:
    """Raises ``InputError`` for a value that no scenario allows."""
    for setting in settings:
        try:
            RULES[setting.key].check(setting.key, setting.value)
        except BadKeyError as error:
            raise InputError(f"{setting.origin}: {error}") from None


def to_scenario(given: Mapping[str, Setting], path: Path | None) -> Scenario:
    """Raises ``InputError``, which says where the value at fault came from."""
    try:
        scenario = _assemble({key: setting.value for key, setting in given.items()})
    except BadKeyError as error:
        origin = next((given[key].origin for key in error.keys if key in given), path or "--set")
        hint = "; --plugin FILE.py adds one" * (error.keys == ("transport.scheduler",))
        raise InputError(f"{origin}: {error}{hint}") from None
    if "workload.trace" in given and "workload.pattern" not in given:
        origin = given["workload.trace"].origin
        raise InputError(f'{origin}: a trace runs only with workload.pattern = "trace"')
    return scenario


def _assemble(values: Mapping[str, Any]) -> Scenario:
    sections: dict[str, dict[str, Any]] = {name: {} for name in ("", *SECTIONS)}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        sections[section][name] = value
    return Scenario(**sections[""], **{name: SECTIONS[name](**sections[name]) for name in SECTIONS})


def _file_settings(path: Path) -> Iterator[Setting]:
    text = _read(path)
    try:
        table = tomllib.loads(_BOOLEAN.sub(lambda found: found[1] + found[2].lower(), text))
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() in (".csv", ".tsv"):
            remedy = f"--set workload.pattern=trace --set workload.trace={path}"
            raise InputError(f"{path}: a scenario is TOML; to run a trace, use {remedy}") from None
        raise InputError(_syntax_message(path, text, error)) from None
    lines, seen = _key_lines(text), set()
    for key, value in _leaves(table):
        line = lines.get(key) or lines.get(key.partition(".")[0])
        origin = f"{path}, line {line}" if line else str(path)
        _check_known(key, origin)
        if key in seen:
            raise InputError(f"{origin}: {key} is set twice")
        seen.add(key)
        yield Setting(key, _convert(key, value, path.parent), origin)


def _read(path: Path) -> str:
    with open_text(path, "scenario") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: a scenario has at most {MAX_CHARACTERS} characters")
    text = text.rstrip("\x1a")  # DOS's end-of-file mark
    return _ODD_SPACE.sub(lambda found: found[1] or " ", text)


def _syntax_message(path: Path, text: str, error: Exception) -> str:
    found = re.search(r"(.*) \(at (?:line (\d+).*|end of document)\)", str(error))
    if not found:
        return f"{path}: not valid TOML: a value is too long or nested too deeply"
    lines = text.rstrip().split("\n")
    number = min(int(found[2] or len(lines)), len(lines))
    line = quote(lines[number - 1].strip())
    return (
        f"{path}, line {number}: not valid TOML ({found[1]}) in {line}; "
        'a line is [section], key = 1, key = "text" or # comment'
    )


def _leaves(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        name = _fold(name)
        if isinstance(value, dict) and name not in RULES and (value or name in SECTIONS):
            yield from ((f"{name}.{_fold(inner)}", item) for inner, item in value.items())
        else:
            yield name, value


def _key_lines(text: str) -> dict[str, int]:
    """The line of each section and key. The TOML parser does not tell."""
    lines, section = {}, ""
    for number, line in enumerate(text.split("\n"), 1):
        if heading := _HEADING.match(line):
            lines[_fold(heading[1])] = number
            section = _fold(heading[1]) + "."
        elif assignment := _ASSIGNMENT.match(line):
            lines[section + _fold(assignment[1])] = number
    return lines


def _fold(key: str) -> str:
    """A key without regard to letter case, quotes, spaces and hyphens."""
    names = (name.strip().strip("\"'").strip() for name in key.lower().split("."))
    return ".".join(re.sub(r"[\s-]+", "_", name) for name in names)


def _check_known(key: str, origin: str) -> None:
    if key in RULES:
        return
    if key in SECTIONS:
        keys = ", ".join(known for known in RULES if known.startswith(f"{key}."))
        raise InputError(f"{origin}: {key} is a section, written [{key}], with the keys {keys}")
    if "." not in key and nearest(key, [*SECTIONS, *_by_last_name(), *_OTHER_NAMES]) in SECTIONS:
        known = f"[{nearest(key, SECTIONS)}]"
    else:
        known = _nearest_key(key)
        known += ", which goes above the first section" * ("." in key and "." not in known)
    raise InputError(f"{origin}: unknown key {quote(key)}; the nearest known one is {known}")


def _nearest_key(key: str) -> str:
    """The key that is most alike; one of the same section, if that is very close."""
    section, _, name = key.rpartition(".")
    if meant := _OTHER_NAMES.get(key) or _OTHER_NAMES.get(name):
        return meant
    known = _by_last_name()
    own = [last for last in known if known[last].startswith(f"{section}.")]
    return known[next(iter(get_close_matches(name[:100], own, 1, 0.8)), nearest(name, known))]


def _by_last_name() -> dict[str, str]:
    return {key.rpartition(".")[2]: key for key in RULES}


def override(key: str, value: Any, path: Path | None, option: str = "--set") -> Setting:
    """A key that ``option`` sets, over the scenario in the file ``path``."""
    key, folder = _fold(key), path.parent if path else Path()
    _check_known(key, option)
    kind = RULES[key].kind
    if isinstance(value, str):
        value = _parse(value.strip(), kind)
    if kind is Path and isinstance(value, str | PathLike):
        # A shell completes names from the present folder, so look there too.
        with suppress(OSError, ValueError):
            if not (folder / value).exists() and Path(value).exists():
                folder = Path()
    return Setting(key, _convert(key, value, folder), option)


def _parse(text: str, kind: type) -> Any:
    """The value of ``text`` on a command line, or the text if it is not of this kind."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    if kind in (int, float):
        for parse in (int, lambda digits: int(digits, 0), float):
            with suppress(ValueError):
                return parse(text)
    return text


def _convert(key: str, value: Any, folder: Path) -> Any:
    """``value`` in its key's own spelling and type, as far as that loses nothing."""
    kind = RULES[key].kind
    if kind is Path and isinstance(value, str | PathLike) and str(value).strip():
        return folder / str(value).strip()
    if kind is str and isinstance(value, str):
        return _spelling(key, value.strip())
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    if isinstance(value, Integral) or (kind is int and float(value).is_integer()):
        return int(value)  # pyright: ignore
    return float(value)


def _spelling(key: str, text: str) -> str:
    folded = _fold(text).replace("_", "-")
    if key == "transport.scheduler" and text not in SCHEDULERS:
        return next((name for name in SCHEDULERS if _fold(name) == _fold(text)), text)
    rule = RULES[key]
    return folded if not rule.holds(text) and (rule.holds(folded) or rule.later(folded)) else text
