# shellcheck shell=bash
# Pid 1 of an outside run's namespaces. It starts in the scratch directory of sides.py, and runs its
# arguments.
set -eu
(($$ == 1)) || { echo "This mounts over /tmp, so only sides.py may start it." >&2 && exit 1; }
PATH=/usr/sbin:/usr/bin:/sbin:/bin

ip link set lo up
mount -n --bind passwd /etc/passwd
mount -n --bind group /etc/group
mount -n --bind tmp /tmp
mount -n --bind var-tmp /var/tmp
mount -n -t tmpfs -o size=1G tmpfs /dev/shm
# The machine's servers have their sockets here.
mount -n -t tmpfs -o size=1M,mode=755 tmpfs /run
cd /var/tmp/work

# No exec: this shell stays, to reap orphans. The job leads a session, whose id it can see.
setsid --wait "$@"
exit
