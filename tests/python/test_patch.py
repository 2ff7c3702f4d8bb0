"""Patches, against what git itself makes of the same files."""

import os
import random
import shutil
import subprocess

import pytest
from hosts import on_every_host
from image_fixtures import busybox_layer, directory, file, layer, symlink, write_image

import statesandbox as ss

SEEDS = range(int(os.environ.get("SBX_TEST_SEEDS", "6")))
NAMES = [b"a", b"b", b"c d", b" e ", b'q"', b"b\\s", b"n\nl", b"t\tb", b"\xff", "é".encode(), b"-x"]
LINES = [
    b"one\n",
    b"two\r\n",
    b"\n",
    b"-- a/x\n",
    b"@@ -1 +1 @@\n",
    "żółw\n".encode(),
    b"\x1b[0m\n",
]


def git(folder, *arguments, data=b""):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    env["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
    argv = ["git", "-c", "safe.directory=*", *arguments]
    done = subprocess.run(argv, cwd=folder, env=env, input=data, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_git_sees(folder):
    found = {}
    for path in folder.rglob("*"):
        if path.is_symlink():
            found[path.relative_to(folder)] = os.readlink(path)
        elif path.is_file():
            found[path.relative_to(folder)] = path.read_bytes(), path.stat().st_mode & 0o100
    return found


def random_content(rng):
    text = b"".join(rng.choices(LINES, k=rng.randrange(30)))
    binary = rng.randbytes(rng.randrange(3000))
    return rng.choice([text, text, text + b"no end", b"", binary, text + b"\xe9\n", bytes(70_000)])


def edit_at_random(top, rng):
    path = top
    for _ in range(rng.randint(1, 3)):
        if not path.is_dir() or path.is_symlink():
            path.unlink(missing_ok=True)
            path.mkdir()
        path /= os.fsdecode(rng.choice(NAMES))
    files = sorted(each for each in top.rglob("*") if each.is_file() and not each.is_symlink())
    action = rng.choice(["write", "write", "link", "remove", "chmod", "insert", "replace"])
    if files and action in ("chmod", "insert", "replace", "remove"):
        path = rng.choice(files)
        if action == "chmod":
            return path.chmod(path.stat().st_mode ^ 0o111)
        if action == "insert":
            lines = path.read_bytes().splitlines(keepends=True)
            lines.insert(rng.randint(0, len(lines)), rng.choice(LINES))
            return path.write_bytes(b"".join(lines))
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if action == "link" or (action == "replace" and rng.random() < 0.5):
        path.symlink_to("nowhere " + os.fsdecode(rng.choice(NAMES)))
    elif action != "remove":
        path.write_bytes(random_content(rng))
    return None


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def write(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def names_in(patch):
    lines = patch.split("\n")
    return [line.partition(" b/")[2] for line in lines if line.startswith("diff --git ")]


@pytest.mark.parametrize("seed", SEEDS)
def test_git_apply_gives_the_same_tree_in_both_directions(rt, work, tmp_path, seed):
    rng = random.Random(seed)
    sb = rt.sandbox(directory=work)
    for turn in range(5):
        before, saved = as_git_sees(work), sb.checkpoint()
        copy = shutil.copytree(work, tmp_path / str(turn), symlinks=True)
        for _ in range(30):
            edit_at_random(work, rng)
        # A patch cannot remove an empty directory, which may then be in the way of a file.
        subprocess.run(
            ["find", work, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True
        )
        patch, later = sb.patch(saved), sb.checkpoint()
        assert rt.checkpoints.patch(saved, later) == patch
        git(copy, "apply", data=patch.encode())
        assert as_git_sees(copy) == as_git_sees(work)
        git(copy, "apply", data=rt.checkpoints.patch(later, saved).encode())
        assert as_git_sees(copy) == before


def test_a_patch_of_text_is_the_one_that_git_prints(rt, work):
    code = "def f():\n" + "".join(f"    line {n}\n" for n in range(20))
    write(work, {"src/m.py": code, "gone": "x\n", "with space": "1\n", "tool": "t\n", "é": "1\n"})
    git(work, "init", "-q")
    git(work, "add", "-A")
    tree = git(work, "write-tree").strip()
    sb = rt.sandbox(directory=work)
    saved = sb.checkpoint()
    (work / "gone").unlink()
    (work / "tool").chmod(0o755)
    write(work, {"src/m.py": code.replace("line 12", "new"), "with space": "2", "é": "", "new": ""})
    git(work, "add", "-A")
    assert sb.patch(saved).encode() == git(work, "diff", "--cached", "--full-index", tree)


IGNORES = {
    ".gitignore": "*.log\n!keep.log\n/top\nbuild/\n!build/in\ndocs/**/*.tmp\n\\#hash\n./dot\nend ",
    "sub/.gitignore": "!*.log\nlocal\n/anchored\n",
}
CANDIDATES = """a.log keep.log top sub/top build/in x/build/y other/build docs/a.tmp docs/a/b/c.tmp
    a.tmp #hash dot end sub/a.log sub/deep/local local sub/anchored sub/deep/anchored A.LOG"""


@pytest.mark.parametrize("start,end", [("", "\n"), ("\ufeff", "\r\n")])
def test_new_files_are_ignored_as_git_ignores_them(rt, work, start, end):
    sb = rt.sandbox(directory=work)
    saved = sb.checkpoint()
    write(work, {name: start + text.replace("\n", end) for name, text in IGNORES.items()})
    write(work, dict.fromkeys(CANDIDATES.split(), "x"))
    git(work, "init", "-q")
    seen = git(work, "ls-files", "--others", "--exclude-standard").decode().split()
    assert 5 < len(seen) < len(CANDIDATES.split())
    assert names_in(sb.patch(saved)) == seen


def test_the_checkpoints_own_ignore_files_judge_what_it_holds(sb):
    sb.run("mkdir cache; echo '*' >cache/.gitignore; echo '*.pyc' >.gitignore", check=True)
    sb.run("echo 1 | tee cache/c a.pyc tracked", check=True)
    saved = sb.checkpoint()
    sb.run("rm -r cache; echo tracked >.gitignore; echo 2 | tee a.pyc tracked", check=True)
    assert names_in(sb.patch(saved)) == [".gitignore", "tracked"]


def test_nothing_of_a_repository_or_outside_the_workdir_is_in_a_patch(sb):
    saved = sb.checkpoint(exclude=["skipped"])
    sb.run("git init -q; echo seen >.git/info/exclude; git init -q sub; mkdir .GIT", check=True)
    sb.run(
        "touch seen sub/f .GIT/f 'git~1' skipped left ~/home; mkfifo pipe; ln -s x .gitmodules",
        check=True,
    )
    sb.run("ln -s /etc/passwd link; echo '*' >~/all; ln -s ~/all .gitignore", check=True)
    patch = sb.patch(saved, exclude=["/left"])
    assert names_in(patch) == [".gitignore", "link", "seen", "sub/f"]
    assert "+/etc/passwd\n" in patch and "root:" not in patch


def test_too_much_for_a_patch_is_refused_with_the_cure(sb):
    saved = sb.checkpoint()
    sb.run("truncate -s 1T huge; seq 200000 >long", check=True)
    with pytest.raises(ss.InvalidArgument, match=r'"huge".*256 MiB.*exclude'):
        sb.patch(saved)
    assert "GIT binary patch" in sb.patch(saved, exclude=["huge"])
    sb.run("truncate -s 2M .gitignore", check=True)
    with pytest.raises(ss.InvalidArgument, match=r"\.gitignore.*1 MiB"):
        sb.patch(saved)


def test_hostile_names_and_ignore_rules_are_refused(sb):
    saved = sb.checkpoint()
    deep = "n=$(printf %0250d 0); mkdir -p $n/$n/$n; touch $n/$n/$n/f"
    sb.run(f"{deep}; yes '**/*[b]' | head -c 1M >.gitignore", check=True)
    with pytest.raises(ss.InvalidArgument, match="too long to match"):
        sb.patch(saved)
    sb.restore(saved)
    deep = "import os\nfor _ in range(100): os.mkdir(name := b'\\xff' * 255); os.chdir(name)\n"
    sb.run(
        ["python3", "-c", deep + "for n in range(1000): open(str(n), 'w').write('x')"], check=True
    )
    with pytest.raises(ss.InvalidArgument, match="the patch takes over"):
        sb.patch(saved)


@on_every_host
def test_in_an_image_the_old_side_comes_from_the_image(host):
    project = [directory("srv"), directory("srv/app"), directory("srv/app/old")]
    project += [file("srv/app/.gitignore", "*.o\n"), file("srv/app/old/f", "old\n")]
    project += [file("srv/app/m", "1\n", 0o600, owner=(33, 33)), file("srv/app/same", "s\n")]
    layers = [busybox_layer(), layer(*project, symlink("app", "srv/app"))]
    rt = host.runtime()
    rt.images.import_(write_image(host.folder / "image", layers), "app")
    sb = rt.sandbox(image="app", workdir="/app")
    saved = sb.checkpoint()
    sb.run("echo 2 >m; echo s >same; rm -r old; touch m.o new /srv/beside /etc/x", check=True)
    patch = sb.patch(saved)
    assert names_in(patch) == ["m", "new", "old/f"]
    assert "-1\n+2\n" in patch and patch.endswith("-old\n")
    assert rt.checkpoints.patch(saved, sb.checkpoint(), workdir="/app") == patch
    sb.run("ln -sfn /etc /app", check=True)
    with pytest.raises(ss.InvalidArgument, match="no longer leads"):
        sb.patch(saved)
    with pytest.raises(ss.InvalidArgument, match="workspace"):
        rt.sandbox(image="app", workspace="w").patch(saved)
