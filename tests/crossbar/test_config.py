import pytest

from podlink.crossbar import CrossbarConfig


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ports", 1),
        ("ports", 73),
        ("width", 4),
        ("width", 24),
        ("width", 1024),
        ("buffer_beats", 1),
        ("buffer_beats", 32769),
        ("classes", 0),
        ("max_packet_beats", 0),
        ("park_cycles", 0),
        ("sideband_bits", 513),
    ],
)
def test_a_bad_value_is_refused_by_name(field, value):
    with pytest.raises(ValueError, match=f"^{field} must be .* not {value}$"):
        CrossbarConfig(**{field: value})
