#!/bin/busybox sh
# shellcheck shell=dash
# The initramfs's init: mounts the disk with the host's /usr on it, and starts $guest_init there.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
mount -t ext4 /dev/vda /new
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose usr /new/usr
mount --move /dev /new/dev
# Not chroot: a process under one may not make a user namespace.
exec switch_root /new "${guest_init:?}"
