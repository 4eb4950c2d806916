"""Building blocks that know no protocol."""
