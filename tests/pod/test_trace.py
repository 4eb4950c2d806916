"""Trace files."""

import random

import pytest

from podlink_flow.errors import InputError
from podlink_sim.pod.operations import NAMES, Operation
from podlink_sim.pod.trace import read_trace

HEADER = "xpu,op,target,address,size,data\n"
PLAIN = HEADER + "0,write,1,0x1fe,2,0abc\n3,read,0,512,256,\n1,fetch_add,2,8,4,01000000\n"
ROWS = [
    (0, "write", 1, 0x1FE, 2, "0abc"),
    (3, "read", 0, 512, 256, ""),
    (1, "fetch_add", 2, 8, 4, "01000000"),
]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "ops.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        workload = read_trace(path, xpus=4)
        assert workload.first_contents(1, 0) == bytes(256)
        rows = []
        for address, at, xpu, target, size, *fields in workload.requests.tolist():
            operation = Operation(*fields[:3])
            data = workload.given[at : at + operation.data_bytes(size)].hex()
            rows.append((xpu, NAMES[operation], target, address, size, data))
        return rows

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        ("Essai n° 1\n" + PLAIN).encode("cp1252"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.upper(),
        PLAIN.replace("512", "5.12E+02").replace("0x1fe", "0x01_fe"),
        PLAIN.replace(",", " , ").replace("0abc", "0a bc"),
        PLAIN.replace("\n", "\n\n,,,,,\n# a comment, with a comma\n"),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("256,\n", "256.0\n").replace("fetch_add", "Fetch-Add"),
        'A "trace; of op, size and data\n\n' + PLAIN,
        PLAIN.replace("3,read", HEADER + "3,read"),
        "\n".join(
            ",".join(f'"{c}"' for c in ["x", *row.split(",")[::-1]]) for row in PLAIN.split()
        ),
    ],
)
def test_reads_files_as_people_save_them(read, content):
    assert read(content) == ROWS


def test_a_second_operand_comes_first(read):
    assert read(HEADER + "0,cas,1,2,2,01000200") == [(0, "cas", 1, 2, 2, "01000200")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("4,read,1,0,1,", "xpu must be a whole number from 0 to 3, as the pod has 4 XPUs, not '4'"),
        ("#N/A,read,1,0,1,", "xpu must be .* not '#N/A'"),
        ("#DIV/0!,read,1,0,1,", "xpu must be .* not '#DIV/0!'"),
        ("0,read,-1,0,1,", "target must be a whole number from 0 to 3"),
        ("1,read,1,0,1,", "target must be another XPU"),
        ("0,cas,1,0,4,01000000", "cas takes two operands"),
        ("0,fetchadd,1,0,4,00000000", "not 'fetchadd'; the nearest is fetch_add"),
        ("0,read,1,ff,1,", "address must be .* in decimal or 0x hex, not 'ff'"),
        ("0,read,1,1.23E+15,1,", "address must be"),
        ("0,read,1,1.000,1,", "address must be"),
        (f"0,read,1,{2**57},1,", "address must be"),
        ("0,read,1,0,0,", "size must be a whole number from 1 to 256"),
        ("0,read,1", "address must be"),
        ("0,read,1,250,7,", "cross a 256-byte block; size can be at most 6"),
        ("0,read,1,0,1,00", "data must be empty"),
        ("0,write,1,0,2,12", "4 hex digits here, not 2; a spreadsheet drops leading zeros"),
        ('# as "a", "b\n0,read,1,0,1,', "a quote is not closed"),
        ("0,write,1,0,1,zz", "data must be hex"),
        ("0,write,1,0,1,00,00", "more cells than the header"),
        ("0,fetch_add,1,0,4,0x00000001", "lowest address first and without 0x"),
        ("0,fetch_add,1,0,3,000000", "1, 2, 4 or 8"),
        ("0,fetch_add,1,2,4,00000000", "multiple of its size"),
        pytest.param("0" * 70_000, "fewer than 65536 characters", id="long"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, row, message):
    with pytest.raises(InputError, match=rf"ops\.csv, line 7: .*{message}"):
        read(f"Title\n{PLAIN}\n{row}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("0,read,1,0,1,\n", "no header; a trace has the columns xpu,op,target,address,size,data"),
        ("Title\nxpu,op,target,addr,size,data\n", "line 2: the header lacks address"),
        ("xpu,op,target,address,size,size\n", "line 1: two columns are named size"),
        (HEADER, "no rows"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "plain text"),
    ],
)
def test_a_bad_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=rf"ops\.csv.*{message}"):
        read(content)


def test_damage_gives_a_message_or_a_trace(read):
    chance, refused = random.Random(1), 0
    for _ in range(500):
        content = bytearray(PLAIN.encode())
        for _ in range(2):
            content[chance.randrange(len(content))] = chance.choice(b'\0\n\r"#,; x_1\xff')
        try:
            read(content)
        except InputError:
            refused += 1
    assert 300 < refused < 500
