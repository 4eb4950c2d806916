import json

import pytest

from podlink.transport import SCHEDULERS
from podlink_flow import plugins

HEAD = """\
from amaranth.hdl import Module, Signal
from podlink.transport import RoundRobin, Scheduler, register_scheduler

@register_scheduler("mine")
"""
GOOD = HEAD + "class Mine(RoundRobin):\n    pass\n"
BUILDS = HEAD + "class Mine(Scheduler):\n    def elaborate(self, platform):\n        m = Module()\n"


def test_a_plugin_registers_once_and_its_text_is_in_the_fingerprint(podlink, tmp_path):
    plugin = tmp_path / "my plugin.py"
    plugin.write_text(GOOD + "print('hello')\n", encoding="utf-8-sig")
    assert plugins.fingerprint() == ""
    status, out, err = podlink("--plugin", plugin, "gen", "--list", "--json", "--plugin", plugin)
    assert (status, err) == (0, "hello\n")
    assert "cores" in json.loads(out)
    assert "mine" in SCHEDULERS

    first = plugins.fingerprint()
    plugin.write_text(GOOD.replace("mine", "yours"))
    plugins.load(plugin)
    assert plugins.fingerprint() not in ("", first)


def test_a_plugin_scheduler_reaches_the_verilog(podlink, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(
        BUILDS + "        m.d.sync += Signal(name='my_own_register').eq(1)\n        return m\n"
    )
    gen = ["gen", "suet_endpoint", "-o", tmp_path, "--set", "width=64", "--set", "scheduler=mine"]
    status, _, err = podlink(*gen)
    assert status == 2
    assert "round-robin" in err
    assert podlink(*gen, "--plugin", plugin)[0] == 0
    assert "my_own_register" in (tmp_path / "podlink_suet_endpoint.v").read_text()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\ndef broken(:\n", "line 2: SyntaxError"),
        ("\n\nimport no_such_module\n", "line 3: ModuleNotFoundError"),
        ("raise SystemExit(0)\n", "line 1: SystemExit"),
        ("x = 1\n", "registers no scheduler"),
        ("\0\1\2", "null bytes"),
        (GOOD.replace("mine", "weighted"), "line 4: ValueError"),
        (BUILDS + "        m.d.comb += self.pick.valid == 1\n", "line 8: TypeError"),
        (BUILDS, "line 5: scheduler 'mine'"),
        (HEAD + "class Mine(Scheduler):\n    pass\n", "line 5: scheduler 'mine'"),
        (
            BUILDS + "        m.d.comb += self.stop.eq(0)\n        return m\n",
            "line 5: scheduler 'mine'",
        ),
    ],
)
def test_a_broken_plugin_exits_with_2_and_leaves_nothing(podlink, tmp_path, source, words):
    (plugin := tmp_path / "broken.py").write_text(source)
    before = dict(SCHEDULERS)
    status, out, err = podlink("gen", "--list", "--plugin", plugin)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert str(plugin) in err
    assert words in err
    assert (SCHEDULERS, plugins.fingerprint()) == (before, "")


def test_a_scheduler_that_fails_only_in_the_real_core_is_blamed(podlink, tmp_path):
    (plugin := tmp_path / "small.py").write_text(
        BUILDS + "        assert self.config.peers < 8, 'too many'\n        return m\n"
    )
    settings = ["--set", "width=64", "--set", "peers=16", "--set", "scheduler=mine"]
    status, _, err = podlink("gen", "suet_endpoint", *settings, "-o", tmp_path, "--plugin", plugin)
    assert status == 2
    assert f"{plugin}, line 8: AssertionError: too many" in err


@pytest.mark.parametrize("name", ["absent.py", "."])
def test_a_missing_plugin_exits_with_2(podlink, tmp_path, name):
    status, _, err = podlink("tools", "path", "--plugin", tmp_path / name)
    assert status == 2
    assert f"cannot read the plugin {tmp_path / name}" in err
