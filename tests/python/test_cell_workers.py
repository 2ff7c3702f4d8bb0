"""The workers of multiprocessing find what cells have defined."""

import pytest
from cell_fixtures import *  # noqa: F403

DEFINITIONS = """
import collections, dataclasses, enum, functools, multiprocessing as mp, threading, xml.dom.minidom
from concurrent.futures import ProcessPoolExecutor
from math import sqrt
!true
SCALE = 10
Pair = collections.namedtuple("Pair", "a b")
double = lambda n: 2 * n
class Kind(enum.Enum):
    ODD = 1
@dataclasses.dataclass
class Job:
    n: int
    kind: Kind = Kind.ODD
    def total(self): return self.n + FIRST.n
FIRST = Job(100)
@functools.lru_cache(None)
def factorial(n): return n * factorial(n - 1) if n else 1
if True:
    def main(job):
        xml.dom.minidom.Document()
        return Pair(double(job.total()) * SCALE + factorial(3) + sqrt(4), job.kind)
else:
    def main(job): return None
"""


def test_the_default_pools_run_a_cells_function(run):
    run("import multiprocessing as mp, concurrent.futures as cf\ndef f(n): return n + 1")
    assert run("mp.Pool(2).map(f, [1])").value == "[2]"
    assert run("list(cf.ProcessPoolExecutor(2).map(f, [1]))").value == "[2]"


def test_the_start_method_can_still_be_set(run):
    code = "import multiprocessing as mp\nmp.set_start_method('spawn')\ndef f(n): return -n\n"
    assert run(code + "mp.Pool(1).map(f, [1]), mp.get_start_method()").value == "([-1], 'spawn')"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_have_the_definitions_and_their_variables(run, method):
    run(DEFINITIONS)
    run(f"context = mp.get_context({method!r})\nSCALE = 1\nprint('once')")
    expected = "[Pair(a=210.0, b=<Kind.ODD: 1>)]"
    cell = run("with context.Pool(1) as pool: got = pool.map(main, [Job(1)])\ngot")
    assert (cell.value, cell.stdout, cell.stderr) == (expected, "", "")
    assert run("list(ProcessPoolExecutor(1, context).map(main, [Job(1)]))").value == expected
    run("%%time\ndef main(queue): queue.put(SCALE)")
    code = "q = context.Queue()\ncontext.Process(target=main, args=[q]).start()\nq.get()"
    assert run(code).value == "1"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_what_is_newer_than_the_pool_is_an_error_and_not_a_hang(box, run, method):
    run(f"import multiprocessing as mp\npool = mp.get_context({method!r}).Pool(1)")
    run("def late(n): return n\nclass Late:\n    def m(self, n): return n")
    for task in ("late", "Late().m", "Late"):
        error = box.run_code(f"pool.map({task}, [1])", timeout=20).error
        assert "before you make the pool" in error.message, task
    assert run("pool.map(abs, [-1])").value == "[1]"


def test_a_variable_that_cannot_be_sent_is_named(box, run):
    run("import multiprocessing as mp, threading\nguard = threading.Lock()")
    run("def locks(n):\n    with guard: return n\ndef free(n): return n")
    run("pool = mp.get_context('spawn').Pool(1)")
    assert run("pool.map(free, [1])").value == "[1]"
    assert "no 'guard'" in box.run_code("pool.map(locks, [1])", timeout=20).error.message


def test_a_command_runs_in_a_forked_worker_and_is_refused_in_another(box, run):
    run("import multiprocessing as mp\ndef say(n):\n    lines = !echo {n}\n    return lines[0]")
    assert run("mp.Pool(1).map(say, [1])").value == "['1']"
    error = box.run_code("mp.get_context('spawn').Pool(1).map(say, [1])", timeout=20).error
    assert "use `subprocess`" in error.message
