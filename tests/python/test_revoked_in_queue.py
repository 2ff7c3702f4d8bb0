"""Calls that passed the gate, and whose token was revoked while they waited for a worker."""

import asyncio
import fcntl

import pytest

import statesandbox as ss

MORE_THAN_THE_WORKERS = 16


@pytest.fixture
def revoked_in_queue(state_dir):
    """`revoked_in_queue(call)` gives the task of `call(client, sandbox)`, once that has ended.

    The tenant acme has the workspace "kept", and a sandbox that another token claimed.
    """

    async def main(call):
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}}) as rt:
            await rt.tenants.create("acme")
            owner = rt.client(await rt.tokens.issue("acme", ["run", "files", "checkpoints"]))
            await (await owner.sandbox(workspace="kept")).close()
            sb = await owner.sandbox()
            token = await rt.tokens.issue("acme", ["run", "files", "checkpoints", "audit"])
            client = rt.client(token)
            await rt.checkpoints.verify()  # which makes the operator's store

            # As if another process were collecting that store: each `verify` holds a worker.
            with open(state_dir / "tenants/default/store/gate") as gate:
                fcntl.flock(gate, fcntl.LOCK_EX)
                ahead = [rt.checkpoints.verify() for _ in range(MORE_THAN_THE_WORKERS)]
                tasks = list(map(asyncio.ensure_future, [*ahead, call(client, client.get(sb.id))]))
                await asyncio.sleep(0)  # each task starts its call, in that order
                await rt.tokens.revoke(token)
                assert not tasks[-1].done()
            await asyncio.wait(tasks)
            assert [workspace.name for workspace in await owner.workspaces.list()] == ["kept"]
            assert await owner.checkpoints.list() == []
            return tasks[-1]

    return lambda call: asyncio.run(main(call))


CALLS = {
    "claim": (lambda client, sb: client.sandbox(workspace="new"), "revoked"),
    "audit.events": (lambda client, sb: client.audit.events(), "revoked"),
    "workspaces.delete": (lambda client, sb: client.workspaces.delete("kept"), "cancelled"),
    "checkpoint": (lambda client, sb: sb.checkpoint(), "cancelled"),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_call_is_refused_and_changes_nothing(revoked_in_queue, name):
    call, reason = CALLS[name]
    with pytest.raises(ss.SandboxError, match=reason):
        revoked_in_queue(call).result()
