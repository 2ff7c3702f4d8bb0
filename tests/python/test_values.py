"""How the package's own values and callbacks cross to the library and back."""

import asyncio
import copy
import json
import pickle
from datetime import datetime, timedelta

import pytest

import statesandbox as ss


def test_checkpoint_is_a_plain_value(rt, sb):
    sb.files.write("\udcff", "x")
    cp = sb.checkpoint(label="é", exclude=(pattern for pattern in ["*.log"]))
    assert isinstance(cp, ss.Checkpoint) and cp.label == cp["label"] == "é"
    copies = [pickle.loads(pickle.dumps(cp)), copy.deepcopy(cp), rt.checkpoints.get(cp.id)]
    assert {cp, *copies} == {cp}
    assert json.loads(json.dumps(cp)) == cp
    with pytest.raises(AttributeError, match="lable"):
        _ = cp.lable
    sb.files.remove("\udcff")
    assert sb.diff(cp) == sb.diff(cp.id) == [ss.Change("/workspace/\udcff", "deleted")]
    assert rt.sandbox(checkpoint=cp).files.read("\udcff") == b"x"


def test_long_calls_report_progress(rt, sb, tmp_path):
    sb.run("head -c 8M /dev/urandom >data", check=True)

    def watched(call, *arguments):
        seen = []
        value = call(*arguments, on_progress=seen.append)
        assert seen, call
        assert all(isinstance(p, ss.Progress) and p.phase and p.done >= 0 for p in seen)
        return value

    cp = watched(sb.checkpoint)
    sb.files.remove("data")
    watched(sb.restore, cp)
    watched(rt.checkpoints.export, cp, tmp_path / "bundle")
    assert watched(rt.checkpoints.import_, tmp_path / "bundle").digest == cp.digest
    assert watched(rt.checkpoints.verify) == []
    assert watched(sb.fork).files.stat("data").size == 8 << 20


def test_progress_callback_may_be_a_coroutine_function():
    seen = []

    async def on_progress(progress):
        await asyncio.sleep(0)
        seen.append(progress.phase)

    async def main():
        async with ss.aio.Sandbox() as sb:
            await sb.run("head -c 8M /dev/urandom >data")
            return await sb.checkpoint(on_progress=on_progress)

    assert asyncio.run(main()).size >= 8 << 20
    assert seen


def test_cell_with_an_error_is_not_ok(sb):
    cell = pickle.loads(pickle.dumps(sb.run_code("1 / 0")))
    assert (cell.ok, cell.error.name) == (False, "ZeroDivisionError")
    with pytest.raises(ss.CommandFailed, match="ZeroDivisionError: division"):
        sb.run_code("1 / 0", check=True)


def test_refusal_keeps_its_rule_through_pickling(make_runtime):
    rule = {"name": "no-wc", "action": "deny", "program": "wc", "reason": "Count by eye."}
    sb = make_runtime({"policy": {"rules": [rule]}}).sandbox()
    with pytest.raises(ss.PolicyDenied) as denied:
        sb.run(["wc"])
    assert pickle.loads(pickle.dumps(denied.value)).rule == "no-wc"


def test_audit_takes_a_datetime(rt, sb):
    hour = timedelta(hours=1)
    assert rt.audit.events(sandbox=sb.id, since=datetime.now() - hour)
    assert rt.audit.events(sandbox=sb.id, since=datetime.now() + hour) == []
