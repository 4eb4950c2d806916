import re
from pathlib import Path

import pytest

from docs.tables import fill
from podlink_cli.main import build_parser
from podlink_flow import catalogue

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/**/*.md"))]


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text(encoding="utf-8"))


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"(?m)^\[[^]]+\]: (\S+)", text):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if re.match(r"\w+:", link):
            continue
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert broken_links(ROOT / page) == []


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `top`\n[a](a.md#the-top) [b](b.md) [c](#end) [d](https://example.org) `x[0](y)`\n"
    )
    assert broken_links(page) == ["b.md", "#end"]


@pytest.mark.parametrize("page", PAGES)
def test_generated_tables_are_fresh(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    assert fill(text) == text, "run `make docs`"


def test_a_stale_table_is_made_anew():
    filled = fill("<!-- generated: crossbar ports -->\nold\n<!-- end -->\n")
    assert "old\n" not in filled
    assert filled.count("`sNN_axis_*`") == 1
    assert "s01" not in filled
    with pytest.raises(ValueError, match="end"):
        fill("<!-- generated: crossbar ports -->\n")


@pytest.mark.parametrize("core", catalogue.CORES)
def test_every_core_has_its_tables(core):
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/cores/*.md"))
    assert f"<!-- generated: {core} parameters -->" in manual
    assert f"<!-- generated: {core} ports -->" in manual


def test_every_command_and_option_is_documented():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    for name, parser in commands.items():
        assert f"podlink {name}" in page
        for option in re.findall(r"\[(--?[a-z-]+)", parser.format_usage()):
            assert option == "-h" or option in page, f"{name} {option}"
