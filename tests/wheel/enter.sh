#!/bin/sh
# Runs a program with ROOT as its whole file system. Start it in new mount and pid namespaces.
# Usage: enter.sh ROOT PROGRAM [ARGUMENT...]
set -eu
mount --bind "$1" "$1"
cd "$1"
shift
mount -t proc proc proc
mount --rbind /dev dev
# Not chroot: a process under one may not make a user namespace.
pivot_root . mnt
/usr/bin/umount -l /mnt
exec "$@"
