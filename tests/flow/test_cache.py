import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from podlink_flow.cache import cached, digest
from podlink_flow.errors import RunError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PODLINK_CACHE", str(tmp_path / "cache"))


def test_one_of_many_rivals_builds():
    builds = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: cached("kind", "key", builds.append), range(32)))
    assert builds == list(folders)


def test_an_interrupted_build_is_redone_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", interrupted)
    folder = cached("kind", "key", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_only_unused_builds_are_removed():
    old, used = (cached("kind", key, str) for key in ("old", "used"))
    for folder in (old, used):
        os.utime(folder, (0, 0))
    cached("kind", "used", str)
    cached("kind", "new", str)
    assert (old.exists(), used.exists()) == (False, True)


def test_an_unusable_cache_is_named(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(RunError, match="PODLINK_CACHE"):
        cached("kind", "key", str)


def test_a_digest_tells_where_its_parts_divide():
    assert digest("ab", "c") != digest("a", "bc")
