#!/usr/bin/env bash
# Unpacks Debian's arm64 packages into FOLDER, which is then the sysroot of the cross build, and
# the /usr and the kernel of the guest arm64. None of their programs is run, and dpkg on the host
# learns nothing of them.
# Usage: arm64.sh FOLDER
set -euo pipefail
umask 022
folder=${1:?usage: arm64.sh FOLDER}
here=$(dirname "$(realpath "$0")")
mapfile -t packages < <(grep '^run ' "$here/packages.txt" | grep -oE '\b(lib|nlohmann)\S+-dev')
packages+=(doctest-dev libstdc++-12-dev linux-image-arm64 busybox-static uidmap)
packages+=(bash coreutils dash diffutils findutils grep hostname libc-bin mount sed tar util-linux)
if [[ -f $folder/.made && $(<"$folder/.made") == "${packages[*]}" ]]; then exit; fi

echo "Unpacking Debian's arm64 packages into $folder" >&2
rm -rf "$folder"
mkdir -p "$folder"
# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' \
  'Identifier: Packages' | sort -u |
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
    --skip=check/chrootless --include="${packages[*]}" '' "$folder" -

cd "$folder"
for name in bin sbin lib; do
  cp -al "$name" usr
  rm -r "$name"
  ln -s "usr/$name" "$name"
done
# The linker would follow an absolute link into the host's own files.
find usr/lib -type l -lname '/*' | while read -r link; do
  ln -sfnr ".$(readlink "$link")" "$link"
done
echo "${packages[*]}" >.made
