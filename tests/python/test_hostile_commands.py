"""Commands that try to outlast their timeout, or to silence the daemons."""

import re
from pathlib import Path

import pytest

# "Lost" and then "Started", on the shell's channel to the host, for 20 s at most.
FORGED_RESTARTS = r"""
trap '' INT URG
for _ in {1..400}; do
  printf 'L\0S\0' >&41 || exit
  : >forged
  sleep 0.05
done
: >outlasted
"""


def test_forged_frames_cannot_restart_a_steps_timeout(sb):
    shell = sb.shell()
    assert shell.run("true").ok
    assert shell.run(FORGED_RESTARTS, timeout=1).reason == "timeout"
    assert [entry.name for entry in sb.files.list()] == ["forged"]
    assert shell.run("echo alive").stdout == "alive\n"


@pytest.mark.isolation
def test_a_commands_descriptor_limit_is_below_the_daemons(host_python, descendants):
    # Under a generous hard limit, the cap of 65,536 would keep the two apart by itself.
    host = host_python("""
        import resource, signal
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 2048))
        sb = ss.Sandbox()
        print(sb.run("ulimit -Hn", check=True).stdout, end="")
        signal.pause()
    """)
    most_for_a_command = int(host.stdout.readline())
    daemon = next(pid for pid, inside in descendants(host.pid).items() if inside == 1)
    limits = Path(f"/proc/{daemon}/limits").read_text()
    assert most_for_a_command < int(re.search(r"Max open files +(\d+)", limits)[1])
