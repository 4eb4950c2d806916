"""The installer, against a conda channel of small stand-ins that the tests make on disk."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import pytest
from rattler import Subdir

from podlink_flow import tools
from podlink_flow.errors import RunError

VERILATOR, YOSYS = (tools.TOOLS[name].version for name in ("verilator", "yosys"))
PACKAGES = {
    ("verilator", VERILATOR, ("python", "libz >=1")): {
        "bin/verilator_bin": f'echo "Verilator {VERILATOR}"',
        "share/verilator/include/verilated.mk": "CXX = x86_64-conda-linux-gnu-c++",
    },
    ("yosys", YOSYS, ()): {"bin/yosys": f"echo Yosys {YOSYS}+"},
    ("python", "3.15", ()): {"bin/python3": "exit 1"},
    ("libz", "1.3", ()): {"lib/libz.so": ""},
}


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def write_channel(root):
    folder, index = root / str(Subdir.current()), {}
    folder.mkdir(parents=True)
    for (name, version, depends), programs in PACKAGES.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": depends, "subdir": folder.name}
        files = {path: f"#!/bin/sh\n{text}\n" for path, text in programs.items()}
        files |= {"info/index.json": json.dumps(record), "info/files": "\n".join(programs)}
        archive = folder / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
        index[archive.name] = record | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"packages": index}))
    (root / "noarch").mkdir()
    (root / "noarch/repodata.json").write_text('{"packages": {}}')


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """An empty cache, with an awkward name, and nothing on PATH but two empty folders."""
    write_channel(tmp_path / "channel")
    monkeypatch.setenv("PODLINK_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("PODLINK_CACHE", str(tmp_path / "Jo's cache"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'first'}:{tmp_path / 'second'}")
    tools.version.cache_clear()
    yield
    tools.version.cache_clear()


def test_install_brings_the_tools_and_nothing_that_shadows_the_users(podlink, tmp_path):
    script(tmp_path / "first/verilator", "echo Verilator 5.006 2023-01-22")
    status, out, _ = podlink("tools", "install", "--json")
    assert status == 0
    assert json.loads(out)["versions"] == {"verilator": VERILATOR, "yosys": YOSYS}
    assert podlink("tools", "path") == (0, f"{tools.bin_dir()}\n", "")
    assert all(path.name.startswith(tuple(tools.TOOLS)) for path in tools.bin_dir().iterdir())
    assert VERILATOR in subprocess.check_output([tools.find("verilator"), "--version"], text=True)

    prefix = tools.cache_dir() / "conda" / f"verilator-{VERILATOR}"
    assert (prefix / "lib/libz.so").exists()
    assert not (prefix / "bin/python3").exists()
    assert "CXX = c++\n" in (prefix / "share/verilator/include/verilated.mk").read_text()

    shutil.rmtree(tmp_path / "channel")
    assert podlink("tools", "install")[::2] == (0, "")


def test_a_damaged_install_is_mended(podlink):
    podlink("tools", "install")
    (tools.cache_dir() / "conda" / f"yosys-{YOSYS}" / "bin/yosys").unlink()
    tools.version.cache_clear()
    status, _, err = podlink("tools", "install")
    assert (status, err) == (0, f"installing yosys {YOSYS} from conda-forge\n")
    assert tools.version(tools.find("yosys")) == YOSYS


def test_suitable_tools_on_path_are_used_as_they_are(podlink, tmp_path):
    shutil.rmtree(tmp_path / "channel")
    script(tmp_path / "first/verilator", "echo Verilator 5.006")
    script(tmp_path / "second/verilator", "echo Verilator 5.100")
    script(tmp_path / "first/yosys", "echo Yosys 0.100+12")
    assert podlink("tools", "install")[::2] == (0, "")
    assert (tools.bin_dir() / "verilator").readlink() == tmp_path / "second/verilator"
    assert (tools.bin_dir() / "yosys").readlink() == tmp_path / "first/yosys"


def test_a_failed_download_says_what_to_do_and_leaves_no_tool(podlink, tmp_path):
    archive = next((tmp_path / "channel").glob("*/libz-*"))
    hidden = archive.rename(tmp_path / "hidden")
    status, out, err = podlink("tools", "install")
    assert (status, out) == (1, "")
    assert "cannot get verilator" in err
    assert "Check the network" in err
    assert tools.locate("verilator") is None
    hidden.rename(archive)
    assert podlink("tools", "install")[0] == 0


def test_missing_and_old_tools_say_to_install(podlink, tmp_path):
    for arguments in (["tools", "path"], ["synth", "crc32"]):
        status, out, err = podlink(*arguments)
        assert (status, out) == (1, "")
        assert "is not installed; run `podlink tools install`" in err
    script(tmp_path / "first/verilator", "echo Verilator 5.006")
    with pytest.raises(RunError, match=r"first/verilator is 5\.006.*podlink tools install"):
        tools.find("verilator")


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(RunError, match="no C\\+\\+ compiler"):
        tools.compiler()


def test_a_failure_shows_the_first_error(tmp_path):
    script(tmp_path / "first/tool", "echo chatter; echo '%Error: a.v:3: syntax' >&2; exit 3")
    with pytest.raises(RunError, match=r"^tool failed with status 3:\n%Error: a\.v:3: syntax$"):
        tools.run(["tool"])
