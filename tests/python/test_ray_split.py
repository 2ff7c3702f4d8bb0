"""How the Ray extra cuts exports into parts. It needs no cluster."""

import io
import random

import pytest

split = pytest.importorskip("statesandbox.ray._split")


def parts_of(data):
    return list(split.split_checkpoint(io.BytesIO(data)))


def bundle_of(rt, sb, path, label=None):
    rt.checkpoints.export(sb.checkpoint(label), path)
    return path.read_bytes()


@pytest.mark.parametrize("label", [None, "", "x" * 4096], ids=["none", "empty", "longest"])
def test_a_new_file_among_many_small_ones_changes_few_parts(rt, sb, tmp_path, label):
    fill = """
import os, random
for n in range(2000):
    os.makedirs(f"{n // 50}", exist_ok=True)
    open(f"{n // 50}/{n}", "wb").write(random.Random(n).randbytes(8000))
"""
    sb.run(["python3", "-c", fill], check=True)
    before = set(parts_of(bundle_of(rt, sb, tmp_path / "before")))
    sb.files.write("1/0", "shifts nearly all of the bundle")
    after = bundle_of(rt, sb, tmp_path / "after", label)
    assert b"".join(parts_of(after)) == after
    assert sum(len(part) for part in parts_of(after) if part not in before) < len(after) / 2


def test_the_parts_of_a_damaged_bundle_add_up_to_it(rt, sb, tmp_path):
    sb.files.write("data", random.Random(0).randbytes(1000))
    whole = bundle_of(rt, sb, tmp_path / "bundle", "label")
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + b"\xff" + whole[at + 1 :]):
            assert b"".join(parts_of(damaged)) == damaged


def test_a_hostile_bundle_makes_neither_huge_parts_nor_a_flood_of_them():
    start = b"SBXBUNDL\x01" + bytes(20)
    endless = start + b"c" + b"\xff" * (20 << 20)
    assert max(map(len, parts_of(endless))) <= 8 << 20
    each_asks_for_a_cut = start + (b"c" + bytes(49)) * 20_000
    assert len(parts_of(each_asks_for_a_cut)) < 20
