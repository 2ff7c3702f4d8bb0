"""A web back end that keeps a sandbox for each conversation, and holds no state of its own.

Export the four variables that `statesandbox serve` prints, and then:

    uvicorn --app-dir examples --workers 2 chat_backend:app
    curl -d 'echo hello >>notes; cat notes' http://127.0.0.1:8000/conversations/42

A real one would check who owns the conversation, and let a model write the commands.
"""

import hashlib
import os

from e2b import AsyncSandbox, CommandExitException, CommandResult, SandboxQuery
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

PAUSE_AFTER = 300

for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN", "E2B_API_KEY"):
    if not os.environ.get(name):
        raise RuntimeError(f"set {name}, or the client would turn to E2B's hosted service")


async def sandbox_for(conversation: str) -> AsyncSandbox:
    metadata = {"conversation": conversation}
    if found := await AsyncSandbox.list(SandboxQuery(metadata=metadata)).next_items():
        # This also resumes one that has paused, or that the server saved as it stopped.
        return await AsyncSandbox.connect(found[0].sandbox_id, timeout=PAUSE_AFTER)
    # Two workers may both have found nothing. The same key gives them the same sandbox.
    return await AsyncSandbox.create(
        metadata=metadata,
        idempotency_key=hashlib.sha256(conversation.encode()).hexdigest(),
        timeout=PAUSE_AFTER,
        lifecycle={"on_timeout": "pause"},
    )


async def run_command(request: Request) -> JSONResponse:
    command = (await request.body()).decode(errors="replace")
    sandbox = await sandbox_for(request.path_params["conversation"])
    result: CommandResult
    try:
        result = await sandbox.commands.run(command)
    except CommandExitException as failure:
        result = failure
    return JSONResponse(
        {
            "stdout": result.stdout,
            "stderr": result.stderr,
            "exit_code": result.exit_code,
            "sandbox": sandbox.sandbox_id,
            "worker": os.getpid(),
        }
    )


app = Starlette(routes=[Route("/conversations/{conversation}", run_command, methods=["POST"])])
