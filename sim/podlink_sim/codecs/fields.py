"""Big-endian bit fields, and the error that every codec raises."""


class FormatError(ValueError):
    """Bytes that break their format, or a value that the format cannot carry."""


class Reader:
    """Hands out bytes from the front of ``data``."""

    def __init__(self, data: bytes) -> None:
        self.data = bytes(data)
        self.offset = 0

    def take(self, count: int, what: str) -> bytes:
        """The next ``count`` bytes. ``what`` names them if they are missing."""
        left = len(self.data) - self.offset
        if count > left:
            raise FormatError(f"{what} is cut short: it needs {count} bytes and has {left}")
        self.offset += count
        return self.data[self.offset - count : self.offset]

    def rest(self) -> bytes:
        """All the bytes that are left."""
        return self.take(len(self.data) - self.offset, "the rest")


class Fields:
    """A run of fields, given by width, most significant first. A negative width is signed.

    Fields whose names start with ``_`` are reserved: sent as 0 and ignored on receipt.
    """

    def __init__(self, title: str, /, **widths: int) -> None:
        self.title = title
        self.widths = widths
        self.size = sum(map(abs, widths.values())) // 8

    def pack(self, **values: int) -> bytes:
        """The bytes for ``values``, which must name every field that is not reserved."""
        word = 0
        for name, width in self.widths.items():
            value, span = 0 if name.startswith("_") else values[name], 1 << abs(width)
            low = -span // 2 if width < 0 else 0
            if not low <= value < low + span:
                allowed = f"from {low} to {low + span - 1}"
                raise FormatError(f"{name} in {self.title} must be {allowed}, not {value}")
            word = word * span + value % span
        return word.to_bytes(self.size)

    def read(self, reader: Reader) -> dict[str, int]:
        """The values of the fields that come next in ``reader``."""
        word = int.from_bytes(reader.take(self.size, self.title))
        values = {}
        for name, width in reversed(self.widths.items()):
            span = 1 << abs(width)
            word, value = divmod(word, span)
            if not name.startswith("_"):
                values[name] = value - span if width < 0 and value >= span // 2 else value
        return values
