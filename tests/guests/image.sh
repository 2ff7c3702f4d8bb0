#!/usr/bin/env bash
# Makes the tar of a small root for the tests to import: the programs that their scripts use, copied
# from this machine with their libraries, and a few files to try things on.
# Usage: image.sh TAR
set -euo pipefail
umask 022
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
programs=(bash cat chmod chown cksum cp cut dd env fallocate find flock grep head id ln ls mkdir
  mkfifo mv nproc rm rmdir sed seq setpriv setsid sleep sort stat tee touch tr true truncate)

chmod 755 "$root"
mkdir -p "$root"/{bin,etc,home/agent,data/folder,var}
mkdir -m 1777 "$root"/{tmp,var/tmp}
mapfile -t paths < <(type -P "${programs[@]}")
((${#paths[@]} == ${#programs[@]})) || { echo "image.sh needs: ${programs[*]}" >&2 && exit 1; }
cp "${paths[@]}" "$root/bin"
ln -s bash "$root/bin/sh"
ldd "${paths[@]}" | sed -n 's|^\t[^/]*\(/[^ ]*\) (0x.*|\1|p' | sort -u | xargs cp --parents -t "$root"

echo root:x:0:0::/home/agent:/bin/bash >"$root/etc/passwd"
echo root:x:0: >"$root/etc/group"
for name in canary folder/inner linked; do echo whole >"$root/data/$name"; done
ln "$root/data/linked" "$root/data/twin"
tar -c -f "$1" --owner=0 --group=0 --numeric-owner -C "$root" .
