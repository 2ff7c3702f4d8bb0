#!/usr/bin/env bash
# Makes what the rollout suites start from, as root. Usage: prepare.sh FOLDER
#
#   FOLDER/root       Debian with $packages, and NetworkX as a git repository in /testbed
#   FOLDER/whole.tar  that root, to unpack over the bare image
#   FOLDER/tenth.tar  /testbed, and as many of the other files as make a tenth of the whole
#
# It does nothing if this version of it has filled FOLDER already.
set -euo pipefail
umask 022
packages=(gcc libc6-dev git npm)
packages+=(python3-{botocore,dev,django,jedi,networkx,pandas,pytest,sphinx,sqlalchemy,sympy,twisted})
owner=61235 # as in users.py

add_project() {
  mkdir root/testbed
  mv root/usr/lib/python3/dist-packages/networkx root/testbed
  echo __pycache__ >root/testbed/.gitignore
  # Or each `git diff` on an overlay would read every file again.
  printf '[core]\ncheckStat = minimal\ntrustctime = false\n[safe]\ndirectory = *\n' >root/etc/gitconfig
  chroot root sh -ec 'cd /testbed; git init -qb main; git add .
    git -c user.name=bench -c user.email=bench@localhost commit -qm start'
}

# Debian's Node modules that need no other, as npm would fetch them.
add_tarballs() {
  local module
  mkdir -p root/srv/tarballs
  for module in root/usr/share/nodejs/[a-f]*/; do
    [[ ! -L ${module%/} && -f $module/package.json ]] || continue
    grep -qE '"(d|peerD|optionalD)ependencies"' "$module/package.json" && continue
    tar -czhf "root/srv/tarballs/$(basename "$module").tgz" -C "$module" --transform='s,^\.,package,' .
  done
}

folder=${1:?usage: prepare.sh FOLDER}
version=$(sha256sum <"$0")
if [[ -f $folder/.made && $(<"$folder/.made") == "$version" ]]; then exit; fi
"$(dirname "$0")/../../scripts/images.sh" "$folder/debian" "${packages[@]}"
cd "$folder"
rm -rf --one-file-system .made root
mkdir root
tar -xf debian/root.tar -C root --exclude='./dev/*'
mknod -m 666 root/dev/null c 1 3
mknod -m 444 root/dev/urandom c 1 9
add_project
rm root/dev/{null,urandom}
add_tarballs

tar -cf whole.tar -C root --exclude=./{dev,proc,sys,etc/hosts,etc/hostname,etc/resolv.conf} .
tenth=$(($(find root -type f | wc -l) / 10))
(cd root && find testbed usr/lib/python3 -type f) | sed -n "1,${tenth}p" | tar -cf tenth.tar -C root -T -
chown -hR $owner:$owner root
echo "$version" >.made
