# shellcheck shell=bash
# expect: twice(21) = 42
mkdir dep app
echo 'int twice(int n) { return 2 * n; }' >dep/twice.cpp
cat >dep/meson.build <<'END'
project('twice', 'cpp', version: '1.0')
import('pkgconfig').generate(static_library('twice', 'twice.cpp', install: true))
END
cat >app/main.cpp <<'END'
#include <cstdio>
int twice(int n);
int main() { std::printf("twice(21) = %d\n", twice(21)); }
END
cat >app/meson.build <<'END'
project('app', 'cpp')
test('app', executable('app', 'main.cpp', dependencies: dependency('twice')))
END
meson setup dep/build dep --prefix ~/.local --libdir lib
meson install -C dep/build
PKG_CONFIG_PATH=~/.local/lib/pkgconfig meson setup app/build app
meson test -C app/build --verbose
