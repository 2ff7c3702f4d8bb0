#!/bin/bash
# Runs /opt/tests/commands as root and as an ordinary user, and powers the guest off. It is either
# process 1, and delegates a cgroup by hand, or a service of systemd, which the library has to ask.
set -eu
export PATH=/usr/sbin:/usr/bin SBX_REQUIRE_TESTS=1 SBX_TEST_EXPECT_HARD_LIMITS=1 TMPDIR=/tmp
trap 'busybox poweroff -nf' EXIT

mount_system() {
  mkdir -p /dev/pts /dev/shm
  mount -t proc proc /proc
  mount -t sysfs sys /sys
  mount -t cgroup2 -o nsdelegate cgroup /sys/fs/cgroup
  mount -t devpts -o ptmxmode=666 pts /dev/pts
  mount -t tmpfs shm /dev/shm
  ln -s /proc/self/fd /dev/fd
  busybox ip link set lo up
}

# To move a process between two cgroups, a user must own their common ancestor.
with_delegated_cgroup() (
  local user=$1 top=/sys/fs/cgroup/$1
  mkdir -p "$top"/{runner,parent}
  echo +memory +pids +cpu >/sys/fs/cgroup/cgroup.subtree_control
  echo +memory +pids +cpu >"$top/cgroup.subtree_control"
  chown "$user" "$top"/{.,parent}/{.,cgroup.procs,cgroup.threads,cgroup.subtree_control}
  echo 0 >"$top/runner/cgroup.procs"
  HOME=/home/$user SBX_TEST_CGROUP_PARENT=$top/parent \
    setpriv --reuid "$user" --regid "$user" --clear-groups /opt/tests/commands
)

# A login through PAM gives a session, and the user's own service manager.
with_systemd() {
  if [[ $1 == root ]]; then
    HOME=/home/root /opt/tests/commands
  else
    runuser --user "$1" /opt/tests/commands
  fi
}

runner=with_systemd
if (($$ == 1)); then
  runner=with_delegated_cgroup
  mount_system
fi
if [[ -x /opt/tests/image.sh ]]; then /opt/tests/image.sh /opt/tests/bin/guest_image.tar; fi
for user in root tester; do
  # So that a fall back to emulated users fails the tests.
  export SBX_TEST_EXPECT_USERS=emulated
  if [[ $user == root || -e /etc/subuid ]]; then SBX_TEST_EXPECT_USERS=real; fi
  echo "-- Linux $(uname -r), $runner, as $user"
  "$runner" "$user"
done
# QEMU exits with 0 even after a panic, so success is a word on a port of its own.
port=/dev/ttyS1
if [[ $(uname -m) == aarch64 ]]; then port=/dev/ttyS0; fi
echo passed >$port
