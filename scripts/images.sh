#!/usr/bin/env bash
# Makes what the image tests start from, out of the packages that this host's apt offers.
# Usage: images.sh FOLDER [PACKAGE...]
#
#   FOLDER/apt         a flat apt repository, with $offered and all that they depend on
#   FOLDER/debian.tar  a root with apt and bash, and no apt sources
#   FOLDER/python.tar  the same, with Python as python and python3
#
# With packages, it makes only FOLDER/root.tar: the first of these roots, with them installed.
#
# It needs no root, and does nothing if this version of it has filled FOLDER already.
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin
offered=(postgresql nginx sudo jq git curl wget ca-certificates python3 python-is-python3)

# With lists of its own, and as if nothing were installed. The rest is the host's configuration.
host_apt() {
  apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" \
    -o Dir::State::extended_states="$work/states" -o Dir::Cache="$work" \
    -o Dir::Cache::archives="$work/apt" -o Debug::NoLocking=1 -o Acquire::Languages=none \
    -o APT::Sandbox::User="$(id -un 2>/dev/null)" "$@"
}

make_repository() (
  mkdir -p "$work"/{lists,apt}/partial
  touch "$work/status"
  host_apt update || echo "Going on with the package lists that apt could fetch." >&2
  host_apt install --download-only --no-install-recommends \
    '?essential' '?exact-name(usr-is-merged)' apt mawk "${offered[@]}"
  cd "$work/apt"
  rm -rf partial lock
  # apt writes a version's colon as %3a, which a web server would decode.
  for file in *%3a*; do mv "$file" "${file//%3a/.}"; done
  apt-ftparchive packages . >Packages
  apt-ftparchive release . >../Release
  mv ../Release .
)

# make_root NAME [OPTION...]: from the repository above, so the root learns of no mirror.
make_root() {
  local own_mounts=()
  # For other users, mmdebstrap makes a namespace itself, or else mounts nothing.
  if ((EUID == 0)); then own_mounts=(unshare --mount --propagation private); fi
  # As in slim container images, packages bring no manuals, and dpkg does not sync.
  # shellcheck disable=SC2016
  TMPDIR=$work "${own_mounts[@]}" mmdebstrap --variant=apt --logfile="$work/$1.log" \
    --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    --dpkgopt='path-include=/usr/share/man/man[1-9]' \
    --dpkgopt='path-include=/usr/share/locale/locale.alias' \
    --customize-hook='cd "$1" && rm -f var/lib/apt/lists/*_* etc/resolv.conf etc/hostname' \
    --customize-hook='cd "$1" && : >etc/apt/sources.list' \
    "${@:2}" '' "$work/$1.tar" "deb [trusted=yes] copy://$work/apt ./" </dev/null ||
    { tail -n 30 "$work/$1.log" >&2 && return 1; }
}

folder=${1:?usage: images.sh FOLDER [PACKAGE...]}
packages=("${@:2}")
version=$(sha256sum <"$0")${packages[*]}
is_made() { [[ -f $folder/.made && $(<"$folder/.made") == "$version" ]]; }
if is_made; then exit; fi
mkdir -p "$folder"
exec 9<"$folder"
flock 9
if is_made; then exit; fi

echo "Making the test images in $folder" >&2
# Not in FOLDER, which the subordinate ids that mmdebstrap works as may be unable to reach.
work=$(mktemp -d /var/tmp/sbx-images-XXXXXX)
trap 'wait; rm -rf --one-file-system "$work"' EXIT
chmod 1777 "$work"
if ((${#packages[@]})); then
  offered=("${packages[@]}")
  make_repository
  make_root root "${packages[@]/#/--include=}"
  mv "$work/root.tar" "$folder"
else
  make_repository
  make_root python --include=python3,python-is-python3 &
  make_root debian
  wait $!
  rm -rf "$folder"/{.made,apt}
  mv "$work"/{apt,debian.tar,python.tar} "$folder"
fi
echo "$version" >"$folder/.made"
