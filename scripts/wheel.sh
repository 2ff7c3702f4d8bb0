# shellcheck shell=bash
# ./dev wheel: builds wheels for glibc 2.28 or later, from conda-forge's compiler and libraries.

wheel_work=$PWD/build/wheel
wheel_machine=$(uname -m)
wheel_triplet=$wheel_machine-conda-linux-gnu

install_wheel_toolchain() {
  local platform=linux-${wheel_machine/x86_64/64}
  install_conda "$wheel_work/compiler" "gxx_impl_$platform=14" "sysroot_$platform=2.28"
  # Otherwise the compiler writes its own folder into whatever it links.
  sed -i "s|-rpath $wheel_work/compiler/lib||" "$wheel_work"/compiler/lib/gcc/*/*/specs
  # The helper is static, so it runs whatever the machine's glibc. On arm64, 2.28 cannot link a static
  # program for a random address. On x86-64, the later sysroots need a newer processor.
  local helper_glibc=2.28
  if [[ $wheel_machine == aarch64 ]]; then helper_glibc=2.34; fi
  install_conda "$wheel_work/helper" "sysroot_$platform=$helper_glibc"
  local packages=(
    "kernel-headers_$platform=6.12" # the sysroot's own are older than Landlock
    libseccomp liblzma-devel zstd xxhash libgit2 nlohmann_json tomlplusplus
    'libuv=1.44'         # later ones open an io_uring, which a forked child of the host would keep
    'openssl=3.5'        # the release with long-term support
    're2=2022.06.01'     # later builds need a newer libstdc++ than manylinux_2_28 allows
    'libarchive=*=lgpl*' # the other build links LZO, which is under the GPL
    # Other builds of these two link ICU, which is 35 MB and needs that newer libstdc++ too.
    'libsqlite[build_number=">=100"]' 'libcurl=8.20'
  )
  # conda writes the environment's path into OpenSSL, libcurl and Kerberos, as the place of their
  # configuration, modules and roots. No file can exist beneath /dev/null. The files are copies,
  # since those in conda's cache must not be patched.
  install_conda "$wheel_work/libraries" --relocate-prefix /dev/null/statesandbox --always-copy \
    "${packages[@]}"
  if [[ ! -f $wheel_work/libraries/.prepared ]]; then
    sed -i "s|/dev/null/statesandbox|$wheel_work/libraries|" "$wheel_work"/libraries/lib/pkgconfig/*.pc
    rename_common_libraries
    touch "$wheel_work/libraries/.prepared"
  fi
}

# auditwheel expects every machine to have zlib and libstdc++. Under other names it carries them.
rename_common_libraries() (
  cd "$wheel_work/libraries/lib" || exit
  cp -L libz.so.1 libsbxz.so.1
  cp -L libstdc++.so.6 libsbxcxx.so.6
  strip libsbxcxx.so.6
  patchelf --set-soname libsbxz.so.1 libsbxz.so.1
  patchelf --set-soname libsbxcxx.so.6 libsbxcxx.so.6
  ln -sf libsbxz.so.1 libz.so
  find . -maxdepth 1 -type f -name '*.so.*' -exec patchelf --replace-needed libz.so.1 libsbxz.so.1 \
    --replace-needed libstdc++.so.6 libsbxcxx.so.6 {} +
  # Two copies of libstdc++ in one process would share its "unique" symbols, and corrupt each
  # other's locales. Only RE2 uses this copy: the extension has its own, which is static and hidden.
  nm -D --defined-only --without-symbol-versions libstdc++.so.6 |
    awk '$2 != "A" { print $3, "sbx" $3 }' | sort -u >symbols.txt
  patchelf --rename-dynamic-symbols symbols.txt libsbxcxx.so.6 "$(realpath libre2.so)"
)

# build_wheel VERSION: leaves the wheel for that Python in build/wheelhouse.
build_wheel() (
  local python=$wheel_work/python-$1 libraries=$wheel_work/libraries out=$wheel_work/out-$1
  # click and rich are for the tests, which install the wheel into a copy of this, with no network.
  install_conda "$python" "python=$1" pip pybind11 scikit-build-core click rich
  rm -rf "$out"
  export CC=$wheel_work/compiler/bin/$wheel_triplet-gcc CXX=$wheel_work/compiler/bin/$wheel_triplet-g++
  export CFLAGS='' LDFLAGS='' CXXFLAGS="-isystem $libraries/$wheel_triplet/sysroot/usr/include"
  export CMAKE_PREFIX_PATH=$libraries PKG_CONFIG_LIBDIR=$libraries/lib/pkgconfig PKG_CONFIG_PATH=''
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  "$python/bin/python" -I -m pip wheel -q --no-deps --no-build-isolation -w "$out/plain" \
    -C "build-dir=$out/cmake" -C cmake.define.SBX_LINK_ALL=ON \
    -C "cmake.define.SBX_HELPER_FLAGS=--sysroot=$wheel_work/helper/$wheel_triplet/sysroot" \
    -C "cmake.define.CMAKE_MODULE_LINKER_FLAGS=-static-libstdc++ -Wl,-rpath-link,$libraries/lib" .
  auditwheel repair --ldpaths "$libraries/lib" --only-plat \
    --plat "manylinux_2_28_$wheel_machine" -w "$out/repaired" "$out"/plain/*.whl
  mkdir -p build/wheelhouse
  python scripts/licences.py "$out"/repaired/*.whl build/wheelhouse \
    "$wheel_work"/{libraries,helper,compiler} "$python"
)

# build_wheels [VERSION...]
build_wheels() {
  command -v micromamba >/dev/null || die "wheels are built with micromamba, which is not on PATH"
  setup wheel
  (($#)) || set -- "$(python -c 'import sysconfig; print(sysconfig.get_python_version())')"
  local version
  for version; do
    [[ $version =~ ^3\.[0-9]+$ ]] || die "$version is not a Python version, such as 3.12"
  done
  install_wheel_toolchain
  for version; do build_wheel "$version"; done
}
