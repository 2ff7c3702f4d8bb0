"""Random edits of a root, and a listing of it that shares no code with the library.

test_image_checkpoints.py runs this inside sandboxes. It keeps to the entries of / whose names start
with PREFIX, and to what lies below them.
"""

import contextlib
import hashlib
import json
import os
import random
import shutil
import stat
import struct
import sys

PREFIX = "t_"
IDS = (0, 33, 1000, 65535)
ACLS = ("system.posix_acl_access", "system.posix_acl_default")
# Without overlayfs's index, a new name for a lower file shows another inode number than the old
# one. This file has each such pair, and lasts as long as they do: no fork or restore keeps it.
ALIASES = "/dev/shm/inode-aliases"


def paths(top=""):
    found = [f"/{name}" for name in os.listdir(top + "/") if name.startswith(PREFIX)]
    for path in found:
        if stat.S_ISDIR(os.lstat(top + path).st_mode):
            found.extend(f"{path}/{name}" for name in os.listdir(top + path))
    return sorted(found)


def listing(top=""):
    """For each path, all that a checkpoint keeps. "inode" is its inode's first name."""
    entries, first_names, aliases = {}, {}, {}
    if not top and os.path.exists(ALIASES):
        with open(ALIASES) as file:
            aliases = dict(map(int, line.split()) for line in file)
    for path in paths(top):
        full = top + path
        status = os.lstat(full)
        entry = entries[path] = {
            "mode": stat.filemode(status.st_mode),
            "owner": [status.st_uid, status.st_gid],
            "mtime": status.st_mtime_ns,
            "inode": first_names.setdefault(aliases.get(status.st_ino, status.st_ino), path),
        }
        if stat.S_ISLNK(status.st_mode):
            entry["content"] = os.readlink(full)
        elif stat.S_ISREG(status.st_mode):
            with open(full, "rb") as file:
                entry["content"] = hashlib.sha256(file.read()).hexdigest()[:12]
        if entry["mode"][0] in "-d":
            names = [x for x in os.listxattr(full) if x in ACLS or x.startswith("user.")]
            entry["attributes"] = {name: os.getxattr(full, name).hex() for name in names}
    return entries


def access_list(user):
    tags = [(1, -1), (2, user), (4, -1), (16, -1), (32, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", tag, 7, id) for tag, id in tags)


class Editor:
    """Each `do_` method is one kind of edit, which may fail with OSError or IndexError."""

    def __init__(self, seed, ids):
        self.random, self.ids = random.Random(seed), ids

    def pick(self, kinds="-dlp"):
        chosen = [x for x in paths() if stat.filemode(os.lstat(x).st_mode)[0] in kinds]
        return self.random.choice([x for x in chosen if not x.startswith(f"/{PREFIX}bulk")])

    def name(self):
        """From the few that the image uses too, so that deleted ones come back."""
        above = f"/{PREFIX}" if self.random.random() < 0.2 else self.pick("d") + "/"
        return above + self.random.choice("abcdef")

    def remove(self, path):
        is_directory = stat.S_ISDIR(os.lstat(path).st_mode)
        (shutil.rmtree if is_directory else os.unlink)(path)
        return path

    def write(self, path, mode):
        with open(path, mode + "b") as file:
            file.write(self.random.randbytes(self.random.choice((0, 4, 4, 5000))))

    def do_create(self):
        self.write(self.name(), "x")

    def do_overwrite(self):
        self.write(self.pick("-"), self.random.choice(("w", "a", "r+")))

    def do_make_directory(self):
        os.makedirs(f"{self.name()}/{self.random.choice('abc')}")

    def do_delete(self):
        self.remove(self.pick())

    def do_replace_with_file(self):
        self.write(self.remove(self.pick()), "x")

    def do_replace_with_directory(self):
        os.makedirs(self.remove(self.pick(self.random.choice("-dd"))) + "/a")

    def do_rename_file(self):
        os.rename(self.pick("-lp"), self.name())

    def do_rename_directory(self):
        os.rename(self.pick("d"), self.name())

    def do_hard_link(self):
        old, new = self.pick("-lp"), self.name()
        os.link(old, new, follow_symlinks=False)
        numbers = os.lstat(old).st_ino, os.lstat(new).st_ino
        if numbers[0] != numbers[1]:
            with open(ALIASES, "a") as file:
                print(*numbers, file=file)

    def do_symlink(self):
        os.symlink(self.random.choice(("a", "../b", "/nowhere")), self.name())

    def do_fifo(self):
        os.mkfifo(self.name())

    def do_chown(self):
        os.lchown(self.pick(), self.random.choice(self.ids), self.random.choice(self.ids))

    def do_chmod(self):
        os.chmod(self.pick("-dp"), self.random.choice((0, 0o644, 0o755, 0o4755, 0o2750, 0o1777)))

    def do_touch(self):
        os.utime(self.pick(), ns=(0, self.random.randrange(10**18)), follow_symlinks=False)

    def do_set_attribute(self):
        os.setxattr(self.pick("-d"), "user." + self.random.choice("xy"), self.random.randbytes(3))

    def do_remove_attribute(self):
        listed = [(x, entry) for x, entry in listing().items() if entry.get("attributes")]
        path, entry = self.random.choice(listed)
        os.removexattr(path, min(entry["attributes"]))

    def do_access_list(self):
        user = self.random.choice(self.ids)
        os.setxattr(self.pick("-d"), self.random.choice(ACLS), access_list(user))


EDITS = sorted(name for name in vars(Editor) if name.startswith("do_"))


def edit(seed, count, has_users):
    """Gives the edits that were made, and then the listing."""
    editor, made = Editor(seed, IDS if has_users else (0,)), []
    while len(made) < count:
        name = editor.random.choice(EDITS)
        with contextlib.suppress(OSError, IndexError):
            getattr(editor, name)()
            made.append(name)
    return made, listing()


if __name__ == "__main__":
    json.dump(edit(*json.loads(sys.argv[1])), sys.stdout)
