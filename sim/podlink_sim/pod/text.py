"""Opens text files as editors and spreadsheets save them, and quotes them in messages."""

import codecs
import difflib
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from podlink_flow.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # ahead of UTF-16's mark, which begins it
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_SAMPLE_BYTES = 1 << 16
_QUOTED_CHARACTERS = 40


@contextmanager
def open_text(path: Path, what: str) -> Iterator[TextIO]:
    """Opens ``path`` in its encoding, with every line ending as a newline."""
    try:
        with io.BufferedReader(io.FileIO(path), _SAMPLE_BYTES) as file:
            encoding = _encoding(file.peek())
            if encoding is None:
                raise InputError(f"{path}: a {what} is plain text, and this file is not")
            yield io.TextIOWrapper(file, encoding, errors="replace")
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None


def _encoding(sample: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if sample.startswith(mark):
            return encoding
    if 0 in sample:  # in UTF-16 without a mark, every second byte is 0 for the most part
        for encoding, high in ("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2]):
            if high.count(0) > len(high) / 2 and "\0" not in sample.decode(encoding, "replace"):
                return encoding
        return None
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def quote(value: object) -> str:
    """A user's value for a message: short, on one line, and spelt as in TOML."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number of that size"
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= _QUOTED_CHARACTERS else text[: _QUOTED_CHARACTERS - 3] + "..."


def nearest(word: str, known: Iterable[str]) -> str:
    """The one of ``known`` that is most like ``word``."""
    return difflib.get_close_matches(word[:100], list(known), n=1, cutoff=0)[0]
