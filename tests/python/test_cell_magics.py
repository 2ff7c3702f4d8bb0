"""Line and cell magics, in Python cells."""

import re
import zipfile

from cell_fixtures import *  # noqa: F403


def test_pip_installs_for_this_interpreter(box, run, tmp_path):
    wheel = tmp_path / "greet-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "greet-1.0.dist-info"
        archive.writestr("greet.py", "word = 'hello'")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    box.files.upload(wheel, wheel.name)
    code = "%pip install -q --no-index -f . greet>=1.0 # a comment\nimport greet\ngreet.word"
    assert run(code).value == "'hello'"
    assert not box.files.exists("=1.0")


def test_the_directory_lasts_and_the_aliases_work_in_it(run):
    assert run("d = 'a b'\n%mkdir '{d}'\n%cd {d}").stdout == "/workspace/a b\n"
    assert run("%%writefile f\none").stdout == "Writing f\n"
    run("%%writefile -a f\n!two {d} $d\n")
    assert run("%cp f g\n%mv g h\n%rm f\n%ls\n%cat h").stdout == "h\none\n!two {d} $d\n"
    assert run("%cd -q -\n%pwd").value == "'/workspace'"
    assert run("%pushd /tmp\n%popd\n%cd").stdout == "/tmp\n/workspace\n/home/agent\n"
    assert run("%alias swap echo %s and %s\n%swap a 'b;c'").stdout == "a and b;c\n"


def test_variables_reach_commands(run):
    run("v = 2\n%env A=1\n%env B $v\n%set_env MY_TOKEN=x y")
    assert run("!echo $A $B $MY_TOKEN").stdout == "1 2 x y\n"
    assert run("%env A").value == "'1'"
    assert run("e = %env\ne['B'], e['MY_TOKEN']").value == "('2', '<hidden>')"


def test_time_runs_its_code_once_among_the_callers_variables(run):
    cell = run("%time x = {1: 2}\ny = %time x[1] + 1\ny")
    assert (cell.value, cell.stdout.count("Wall time: ")) == ("3", 2)
    assert run("def f(n):\n    %time print(n)\nf(4)").stdout.startswith("4\nCPU times: user ")
    cell = run("\n%%time\nimport asyncio\n!echo in\nz = await asyncio.sleep(0, 5)\nz")
    assert (cell.value, cell.stdout[:3], run("z").value) == ("5", "in\n", "5")


def test_timeit_runs_its_code_as_often_as_it_says(run):
    cell = run("seen = []\n%timeit -n 3 -r2 seen.append('-n 1')\nlen(seen)")
    assert cell.value == "6"
    assert re.fullmatch(r".+ ± .+ per loop \(.* of 2 runs, 3 loops each\)\n", cell.stdout)
    run("%%timeit -n2 -r1 word = 'set up'\nfor _ in 'ab':\n    seen.append(word)")
    assert run("seen[6:] == ['set up'] * 4").value == "True"
    assert (
        run("t = %timeit -o -q -r1 pass\nt.loops > 1, t.best == t.average").value == "(True, True)"
    )
    assert "(busy)" in run("def busy(): pass\n%prun -s cumulative busy()").stdout


def test_run_keeps_a_scripts_variables(box, run):
    box.files.write("lib/near.py", "n = 2")
    box.files.write(
        "lib/s.py", "import sys, near\ngot = __name__, sys.argv[1:], near.n\nsys.exit()"
    )
    assert run("%run lib/s.py -v 'a b'\ngot").value == "('__main__', ['-v', 'a b'], 2)"
    box.files.write("uses.py", "more = mine + 1")
    assert "uses.py" in box.run_code("mine = 1\n%run uses").error.traceback
    assert run("%run -i uses.py\nmore, sys.argv").value == "(2, [''])"
    box.files.write("fails.py", "raise SystemExit(3)")
    cell = box.run_code("%run -m fails")
    assert (cell.error.message, cell.restarted) == ("fails exited with 3", False)
    box.files.write("n.ipynb", '{"cells": [{"cell_type": "code", "source": ["q = !echo 1"]}]}')
    assert run("%run n.ipynb\nq").value == "['1']"


def test_variables_are_listed_and_reset(box, run):
    assert run("a, b, c, _d = 1, [2], 'x', 3\n%who").stdout == "a\tb\tc\n"
    assert run("%whos list").stdout.split()[3:] == ["b", "list", "n=1"]
    assert run("%xdel a\n%reset_selective -f ^b\n%who_ls").value == "['c']"
    assert run("%reset -f\n!true\n%who_ls").value == "[]"
    assert box.run_code("c").error.name == "NameError"
    assert run("%history").stdout.startswith("a, b, c, _d = 1, [2], 'x', 3\n%who\n%whos list\n")


def test_autoreload_renews_what_was_imported(box, run):
    text = "def f(): return {0}\nclass C:\n    def m(self): return super().__eq__(self) * {0}\n"
    box.files.write("mine.py", text.format(1))
    run("%load_ext autoreload\n%autoreload 2\nfrom mine import f, C\nc = C()")
    for n in (2, 3):
        box.files.write("mine.py", text.format(n))
        assert run("f(), c.m()").value == f"({n}, {n})"
    box.files.write("mine.py", "def (")
    assert "mine cannot be reloaded" in run("%autoreload 0").stderr
    box.files.write("mine.py", text.format(4))
    assert run("f()").value == "3"
    assert run("%autoreload\nf()").value == "4"


def test_a_cell_can_be_another_programs_script(box, run):
    run("x = 1")
    assert run("%%bash -s $x\nx=2\necho $1 $x {x}").stdout == "1 2 {x}\n"
    assert run("%%python\nprint('x' in dir())").stdout == "False\n"
    assert run("%%script tr a-z A-Z\nloud").stdout == "LOUD\n"
    run("%%sh --out o --err e --no-raise-error\necho 1; echo 2 >&2; false")
    assert run("o, e").value == r"('1\n', '2\n')"
    run("%%bash --bg --out o\necho later")
    assert run("o.read()").value == r"b'later\n'"
    error = box.run_code("%%bash\nexit 4").error
    assert (error.name, "status 4" in error.message) == ("CalledProcessError", True)


def test_capture_keeps_output_back(box, run):
    cell = run("%%capture kept\nprint('a')\n!echo b; echo c >&2\ndisplay(1)\n2")
    assert (cell.stdout, cell.stderr, cell.outputs, cell.value) == ("", "", [], None)
    cell = run("kept.show()")
    assert (cell.stdout, cell.stderr) == ("a\nb\n", "c\n")
    assert cell.outputs == [{"text/plain": "1"}, {"text/plain": "2"}]
    assert run("%%capture --no-stderr\n!echo b; echo c >&2").stderr == "c\n"
    assert box.run_code("%%capture\n1 / 0").error.name == "ZeroDivisionError"
    assert run("print('back')").stdout == "back\n"


def test_a_cell_can_be_an_output(run):
    assert run("%%html\n<b>{x}</b>").outputs == [{"text/html": "<b>{x}</b>\n"}]
    assert run("%%markdown\n# it's").outputs == [{"text/markdown": "# it's\n"}]


def test_an_exported_notebook_runs(run):
    cell = run(
        "get_ipython().run_line_magic('matplotlib', 'inline')\nw = 'hi'\n"
        "get_ipython().system('echo {w}')\n"
        "get_ipython().run_cell_magic('capture', '', 'x = !seq 1\\n')\nx"
    )
    assert (cell.stdout, cell.value) == ("hi\n", "['1']")
    assert (
        run("from IPython import get_ipython\nget_ipython().magic('pwd')").value == "'/workspace'"
    )


def test_a_magic_that_cannot_run_says_what_to_write(box):
    for code, advice in {
        "%debug": "traceback",
        "%%sql\nselect 1": "sqlite3",
        "%timeti 1": "`%timeit`",
        "%grep x": "`!grep`",
        "%%awk\n1": "`%%script awk`",
        "%nonsense": "`!COMMAND`",
        "%bash": "`%%bash`",
        "%%cd\n": "`%cd`",
        "x = 1\n%%time\nx": "first line",
        "%load_ext dotenv": "load_dotenv()",
        "%conda install x": "`%pip install",
        "%config Other.x = 1": "InlineBackend",
        "%config InlineBackend.figure_format = 'bmp'": "svg",
        "%timeit -n x 1": "-n LOOPS",
        "%%writefile\nx": "FILE",
        "%cd 'open": "quotation",
        "%run": "FILE",
    }.items():
        error = box.run_code(code).error
        assert (error.name, advice in error.message) == ("UsageError", True), (code, error.message)
        assert "<driver" not in error.traceback
