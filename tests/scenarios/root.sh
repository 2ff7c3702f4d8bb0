#!/bin/sh
# root.sh FILE: writes a tar of a small root, from the host's static BusyBox. The host's bash is in
# it too, but at /opt/bash, so that a scenario can "install" it with a link.
set -eu
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
umask 022
chmod 755 "$root"
mkdir "$root/bin" "$root/etc" "$root/opt" "$root/root" "$root/srv"
mkdir -m 1777 "$root/tmp" "$root/srv/app"

cp "$(command -v busybox)" "$root/bin/busybox"
for name in sh cat echo id ln ls mkdir pwd rm sleep touch; do ln -s busybox "$root/bin/$name"; done
cp /bin/bash "$root/opt/bash"
for library in $(ldd /bin/bash | grep -o '/[^ ]*'); do cp --parents "$library" "$root"; done

printf '%s\n' root:x:0:0::/root:/bin/sh app:x:1234:1234::/srv/app:/bin/sh >"$root/etc/passwd"
printf '%s\n' root:x:0: app:x:1234: >"$root/etc/group"
tar --create --file "$1" --owner=0 --group=0 --numeric-owner --directory "$root" .
