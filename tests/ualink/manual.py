"""The manual's page on the link, whose snippets the tests run."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs/link.md").read_text(encoding="utf-8")
SNIPPETS = re.findall(r"(?s)```python\n(.*?)```", MANUAL)
