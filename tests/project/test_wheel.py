import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [
    "rtl/podlink",
    "flow/podlink_flow",
    "sim/podlink_sim",
    "boards/podlink_boards",
    "cli/podlink_cli",
]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The wheel, built from the sdist and unpacked."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", folder, ROOT], check=True)
    (archive,) = folder.glob("podlink-*-py3-none-any.whl")
    zipfile.ZipFile(archive).extractall(folder / "unpacked")
    return folder / "unpacked"


def files(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


def test_the_wheel_holds_the_packages_and_the_constraints_and_no_more(wheel):
    expected = {Path(package).name / file for package in PACKAGES for file in files(ROOT / package)}
    expected |= {"podlink_boards/constraints" / file for file in files(ROOT / "constraints")}
    shipped = {file for file in files(wheel) if not file.parts[0].endswith(".dist-info")}
    assert shipped == expected
    assert {".cpp", ".lpf", ".lua", ".toml"} <= {file.suffix for file in shipped}
    assert all(Path(Path(package).name, "py.typed") in shipped for package in PACKAGES)
    assert list(wheel.glob("*.dist-info/licenses/LICENSE"))


def test_the_wheel_works_outside_the_checkout(wheel, tmp_path):
    code = """
import sys
from podlink_boards.targets import TARGETS, constraint_file
from podlink_cli.main import main
assert main(["gen", "crc32", "--set", "width=8", "-o", "out", "--json"]) == 0
print(constraint_file(TARGETS["ecp5"].constraints))
for name, module in sys.modules.items():
    if name.startswith("podlink"):
        print(module.__file__)
"""
    environment = os.environ | {"PYTHONPATH": str(wheel)}
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    used = [Path(line) for line in out.decode().splitlines()[1:]]
    assert all(path.is_relative_to(wheel) and path.exists() for path in used)
    assert (tmp_path / "out/podlink_crc32.v").exists()
