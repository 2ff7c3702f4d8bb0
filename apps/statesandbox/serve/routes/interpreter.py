"""The code interpreter: cells, and the contexts that they run in."""

from __future__ import annotations

import contextlib
import json
import re
import time

import pydantic

import statesandbox as ss

from .. import access
from ..call import Call
from ..contexts import Context, OnText, language_named
from ..errors import Refusal, as_refusal
from ..routing import Routes
from ..templates import new_id
from ..wire import encoded

routes = Routes(access.either_token, "run")

_MOST_CONTEXTS = 32
_FORMS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "text/latex": "latex",
    "application/json": "json",
    "application/javascript": "javascript",
}
# A value that prints like this has no rich form.
_LITERAL = re.compile(r"""b?['"]|[-0-9\[({]|(True|False|true|false)$""")


class _Cell(pydantic.BaseModel):
    code: str
    context_id: str | None = None
    language: str | None = None
    env_vars: dict[str, str] | None = None


class _NewContext(pydantic.BaseModel):
    language: str | None = None
    cwd: str | None = None


def _default_context(call: Call, language: str) -> Context:
    """It has its language for an id."""
    workdir = call.boot.options["workdir"]
    return call.boot.contexts.setdefault(language, Context(language, language, workdir))


def _find(call: Call, id: str) -> Context:
    if context := call.boot.contexts.get(id):
        return context
    raise Refusal(404, f"context {id[:64]!r} not found")


@routes.add("POST", "/execute", access=access.access_token)
async def execute(call: Call) -> None:
    cell = await call.read(_Cell)
    if cell.context_id and cell.language:
        raise Refusal(400, "give a context_id or a language, but not both")
    context = (
        _find(call, cell.context_id)
        if cell.context_id
        else _default_context(call, language_named(cell.language))
    )

    async def emit(kind: str, **fields: object) -> None:
        await call.write(_line({"type": kind, **fields}))

    def printer(stream: str) -> OnText:
        return lambda text: emit(stream, text=text, timestamp=time.time_ns())

    # At once, since a client's timeout for the cell starts only with the answer.
    await call.begin(200, {"content-type": "application/x-ndjson", "x-accel-buffering": "no"})
    try:
        async with call.while_connected(), context.turn:
            session = await context.open(call.sandbox, call.key)
            result = await context.run(
                session,
                cell.code,
                cell.env_vars or {},
                on_stdout=printer("stdout"),
                on_stderr=printer("stderr"),
            )
            context.executions += 1
    except (ss.SandboxError, Refusal) as error:
        if call.boot.sandbox.close_reason or isinstance(error, ss.Unauthenticated):
            raise
        # Such as a quota or the policy. The clients have no other way to hear of it by now.
        await emit(
            "error", name=type(error).__name__, value=as_refusal(error).message, traceback=""
        )
        return await call.write(b"", last=True)
    if call.boot.sandbox.close_reason:
        raise Refusal(502, "the sandbox has ended")
    await emit("number_of_executions", execution_count=context.executions)
    for each in _results(result) if isinstance(result, ss.Cell) else ():
        await emit("result", **each)
    if result.truncated and isinstance(result, ss.Cell) and not _printed_too_much(result):
        await printer("stderr")("[results over 10 MiB were left out]\n")
    if failure := _error(result):
        await emit("error", **failure)
    await call.write(b"", last=True)


def _line(message: object) -> bytes:
    """In ASCII, since Python's client also ends a line at U+2028 and the like."""
    return json.dumps(message).encode() + b"\n"


def _printed_too_much(result: ss.Result) -> bool:
    """What was printed has been streamed whole, whatever the result keeps of it."""
    return max(result.stdout_size, result.stderr_size) > 10 << 20


def _results(cell: ss.Cell) -> list[dict[str, object]]:
    """The value's rich forms come last among the outputs, unless a figure was left open."""
    results = [_by_form(output) for output in cell.outputs]
    if cell.value is not None:
        is_rich = bool(results) and "text" not in results[-1] and not _LITERAL.match(cell.value)
        main = results.pop() if is_rich else {}
        # E2B gives a string without its quotes.
        is_string = cell.value[:1] in ("'", '"') and cell.value[:1] == cell.value[-1:]
        text = cell.value[1:-1] if is_string else cell.value
        results.append(main | {"text": text, "is_main_result": True})
    return results


def _by_form(output: dict[str, str | bytes]) -> dict[str, object]:
    result: dict[str, object] = {}
    extra: dict[str, object] = {}
    for mime, content in output.items():
        value: object = encoded(content) if isinstance(content, bytes) else content
        if mime.endswith("json"):
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(content, parse_constant=lambda _: None)
        if mime in _FORMS:
            result[_FORMS[mime]] = value
        else:
            extra[mime] = value
    return result | ({"extra": extra} if extra else {})


def _error(result: ss.Result) -> dict[str, str] | None:
    if isinstance(result, ss.Cell) and (error := result.error):
        return {"name": error.name, "value": error.message, "traceback": error.traceback}
    if result.restarted and not result.ok:
        value = f"the interpreter ended ({result.reason}), and has lost its state"
        return {"name": "ContextRestarted", "value": value, "traceback": ""}
    if not result.ok:
        return {"name": "ExitStatus", "value": str(result.exit_code), "traceback": ""}
    return None


@routes.add("POST", "/contexts")
async def create_context(call: Call) -> None:
    wanted, contexts = await call.read(_NewContext), call.boot.contexts
    cwd = await call.boot.users.resolve((wanted.cwd or "")[:4096], None)
    if len(contexts) >= _MOST_CONTEXTS:
        raise Refusal(429, f"a sandbox may have {_MOST_CONTEXTS} contexts at most")
    context = Context(new_id(), language_named(wanted.language), cwd)
    contexts[context.id] = context
    try:
        async with call.while_connected(), context.turn:
            await context.open(call.sandbox, call.key)
    except BaseException:
        contexts.pop(context.id, None)
        raise
    await call.answer(context.describe())


@routes.add("GET", "/contexts")
async def list_contexts(call: Call) -> None:
    _default_context(call, "python")
    await call.answer([context.describe() for context in call.boot.contexts.values()])


@routes.add("DELETE", "/contexts/{context}")
async def delete_context(call: Call) -> None:
    context = _find(call, call.request.path_params["context"])
    del call.boot.contexts[context.id]
    context.is_deleted = True
    await context.close()
    await call.answer({})


@routes.add("POST", "/contexts/{context}/restart")
async def restart_context(call: Call) -> None:
    await _find(call, call.request.path_params["context"]).close()
    await call.answer({})
