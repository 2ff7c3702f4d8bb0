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
            sb, other = await owner.sandbox(), await owner.sandbox()
            token = await rt.tokens.issue("acme", ["run", "files", "checkpoints", "audit"])
            client = rt.client(token)
            await rt.checkpoints.verify()  # which makes the operator's store

            # As if another process were collecting that store: each `verify` holds a worker.
            with open(state_dir / "tenants/default/store/gate") as gate:
                fcntl.flock(gate, fcntl.LOCK_EX)
                ahead = [rt.checkpoints.verify() for _ in range(MORE_THAN_THE_WORKERS)]
                tasks = list(map(asyncio.ensure_future, [*ahead, call(client, client.get(sb.id))]))
                await asyncio.sleep(0)  # each task starts its call, in that order
                await other.run(["true"])  # the runtime's loop has now queued them all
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
    "checkpoint": (lambda client, sb: sb.checkpoint(), "revoked"),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_call_is_refused_and_changes_nothing(revoked_in_queue, name):
    call, reason = CALLS[name]
    with pytest.raises(ss.SandboxError, match=reason):
        revoked_in_queue(call).result()


@pytest.mark.parametrize("behind", ["checkpoint", "step"])
def test_a_call_that_waited_for_its_sandbox_does_not_run(state_dir, behind):
    async def main():
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}}) as rt:
            await rt.tenants.create("acme")
            owner = rt.client(await rt.tokens.issue("acme", ["run", "files", "checkpoints"]))
            sb = await owner.sandbox()
            await sb.checkpoint()
            token = await rt.tokens.issue("acme")
            same = rt.client(token).get(sb.id)
            shell = await same.shell()
            calls = [shell.run(": >ran")]
            if behind == "checkpoint":
                calls += [same.run(": >ran"), same.spawn(": >ran"), same.files.write("ran", "")]
            with open(state_dir / "tenants/acme/store/gate") as gate:
                fcntl.flock(gate, fcntl.LOCK_EX)
                if behind == "checkpoint":
                    first = asyncio.ensure_future(sb.checkpoint())
                else:
                    first = asyncio.ensure_future(
                        shell.run(": >begun; until [ -e go ]; do sleep .01; done")
                    )
                    while not await sb.files.exists("begun"):
                        await asyncio.sleep(0.01)
                waiting = list(map(asyncio.ensure_future, calls))
                await asyncio.sleep(0)  # each task starts its call, in that order
                await rt.tokens.revoke(token)
                assert not any(task.done() for task in waiting)
            await sb.files.write("go", "")
            await first
            for task in waiting:
                with pytest.raises(ss.Unauthenticated):
                    await task
            assert not await sb.files.exists("ran")

    asyncio.run(main())
