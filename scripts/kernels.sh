#!/usr/bin/env bash
# Runs the containment and limit tests, and a small soak, in QEMU, on Debian's kernels with pure cgroup v2.
# BUILDS holds the build "test", or for the guest arm64 the build "arm64" and its "arm64-root".
# Usage: kernels.sh BUILDS [GUEST[,GUEST...] [COMMAND]]
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin
builds=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
work=$builds/kernels

declare -A kernel_of=([6.1]=linux-image-amd64 [6.12]=linux-image-6.12-amd64 [systemd]=linux-image-amd64
  [arm64]=linux-image-arm64)
# In the order of their dependencies. One that a kernel has no file for is built into it.
modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk veth
  netfs fscache 9pnet 9pnet_virtio 9p crc16 crc32c_generic mbcache jbd2 ext4 overlay)

# Leaves vmlinuz and the modules in $work/<metapackage>. Nothing is installed on the host.
fetch_kernel() (
  [[ -f $work/$1/wanted && $(<"$work/$1/wanted") == "${modules[*]}" ]] && return
  rm -rf "${work:?}/$1" "$work/$1.part"
  mkdir -p "$work/$1.part"/{modules,package}
  cd "$work/$1.part"
  if [[ $1 == *-arm64 ]]; then
    cp -al "$builds"/arm64-root/{boot,usr/lib/modules} package
  else
    package=$(apt-cache depends "$1" | awk '/Depends: linux-image/ { print $2; exit }')
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${package:?apt does not know $1}"
    dpkg -x ./*.deb package
  fi
  mv package/boot/vmlinuz-* vmlinuz
  for i in "${!modules[@]}"; do
    file=$(find package -name "${modules[i]}.ko*")
    [[ -z $file ]] || xz -dcf "$file" >"modules/$((10 + i))-${modules[i]}.ko"
  done
  rm -rf package ./*.deb
  echo "${modules[*]}" >wanted
  mv "$work/$1.part" "$work/$1"
)

make_initramfs() (
  mkdir -p initramfs/{bin,dev,new}
  cp -r "$1/modules" initramfs
  cp "$system/bin/busybox" initramfs/bin
  install "$here/guest/init.sh" initramfs/init
  cd initramfs
  find . | cpio --quiet -o -H newc -R 0:0 >../initramfs.cpio
)

make_etc() {
  if [[ $guest != arm64 ]]; then cp -a /etc/{alternatives,ld.so.cache} .; fi
  cp -L /etc/os-release .
  printf '%s\n' root:x:0:0::/home/root:/bin/bash tester:x:1000:1000::/home/tester:/bin/bash \
    messagebus:x:100:100::/:/bin/false >passwd
  printf '%s\n' root:x:0: tester:x:1000: messagebus:x:100: >group
  # In one guest an ordinary user's images have real users, and in the others emulated ones.
  if [[ $guest == 6.1 ]]; then echo tester:100000:65536 | tee subuid >subgid; fi
  mkdir -p pam.d systemd/system
  printf '%s required pam_permit.so\n' auth account >pam.d/other
  echo 'session required pam_systemd.so' >>pam.d/other
  ln -s other pam.d/systemd-user
  tr -d - </proc/sys/kernel/random/uuid >machine-id
  cp "$here/guest/tests.service" systemd/system
  # Booting the rest of a system would take most of the guest's time.
  printf '[Unit]\n' >systemd/system/sysinit.target
  mkdir systemd/system/sysinit.target.wants
  for unit in /usr/lib/systemd/system/sysinit.target.wants/*; do
    ln -s /dev/null "systemd/system/${unit##*/}"
  done
}

make_disk() {
  mkdir -p root/{dev,etc,home,proc,run,sys,tmp,usr,var/tmp,opt/tests/{bin,lib}}
  mkdir -m 1777 root/home/{root,tester}
  chmod 1777 root/tmp root/var/tmp
  for name in bin sbin lib lib64; do ln -s "usr/$name" "root/$name"; done
  (cd root/etc && make_etc)
  cp -r "$build"/bin/. root/opt/tests/bin
  find "$build/lib" -name 'libsandbox.so*' -exec cp -P -t root/opt/tests/lib {} +
  if [[ $guest == arm64 ]]; then
    # The build's image has the host's programs, so the guest makes its own.
    rm root/opt/tests/bin/guest_image.tar
    install "$here/../tests/guests/image.sh" root/opt/tests
  else
    cp -rL "$build/python" "$here/soak" root/opt/tests
    cp -r "$here"/../.venv/lib/python3*/site-packages/psutil root/opt/tests/python
    install "$here/guest/soak.sh" root/opt/tests/bin/soak
  fi
  install "$here/guest/run.sh" root/opt/tests
  printf '#!/bin/bash -e\ncd /opt/tests/bin\n%s\n' "$1" >root/opt/tests/commands
  chmod -R a+rX root/opt
  chmod a+x root/opt/tests/commands
  # The image is sparse, and large enough to stay above the library's floor of free space.
  mke2fs -q -t ext4 -E lazy_itable_init,lazy_journal_init -d root disk.img 16G >/dev/null
}

run_guest() (
  guest=$1 kernel=$work/${kernel_of[$1]} init=/opt/tests/run.sh
  commands='./test_containment -tse=slow; ./test_limits -tse=slow'
  build=$builds/test system='' console=ttyS0 machine=(qemu-system-x86_64 -M pc -cpu Nehalem)
  verdict_port=(-serial chardev:verdict)
  if [[ $guest == systemd ]]; then
    init=/usr/lib/systemd/systemd commands='./test_limits -tse=slow; ./soak --alive 8'
  elif [[ $guest == 6.1 ]]; then
    # The guest systemd tests the limits on this kernel.
    commands='./test_containment -tse=slow'
  elif [[ $guest == arm64 ]]; then
    build=$builds/arm64 system=$builds/arm64-root console=ttyAMA0
    machine=(qemu-system-aarch64 -M virt -cpu cortex-a72)
    verdict_port=(-device 'pci-serial,chardev=verdict')
  fi
  rm -rf "${work:?}/$guest"
  mkdir "$work/$guest"
  cd "$work/$guest"
  trap 'rm -rf root initramfs initramfs.cpio disk.img' EXIT
  make_initramfs "$kernel"
  make_disk "${2:-$commands}"
  options="console=$console quiet panic=-1 mitigations=off cgroup_no_v1=all guest_init=$init"
  timeout --foreground 1800 "${machine[@]}" \
    -accel tcg -smp 1 -m 2048 -nodefaults -display none -nic none -no-reboot \
    -kernel "$kernel/vmlinuz" -initrd initramfs.cpio -append "$options systemd.unit=tests.service" \
    -drive file=disk.img,if=virtio,format=raw,cache=unsafe \
    -virtfs "local,path=$system/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap" \
    -serial file:console.log -chardev file,id=verdict,path=verdict "${verdict_port[@]}" \
    </dev/null || true
  tr -d '\r' <console.log
  grep -q passed verdict || { echo "The guest $guest failed." && exit 1; }
)

guests=(6.1 6.12 systemd)
[[ -z ${2:-} ]] || IFS=, read -ra guests <<<"$2"
for guest in "${guests[@]}"; do
  fetch_kernel "${kernel_of[$guest]:?is no guest: choose 6.1, 6.12, systemd or arm64}"
done
jobs=()
for guest in "${guests[@]}"; do
  run_guest "$guest" "${3:-}" &
  jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
