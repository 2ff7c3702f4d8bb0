# shellcheck shell=bash
# expect: twice(21) = 42
mkdir dep app
echo 'int twice(int n) { return 2 * n; }' >dep/twice.c
cat >dep/Makefile <<'END'
.RECIPEPREFIX = >
install: twice.c
> $(CC) -shared -fPIC -o libtwice.so $<
> install -D libtwice.so $(HOME)/.local/lib/libtwice.so
END
cat >app/main.c <<'END'
#include <stdio.h>
int twice(int n);
int main(void) { printf("twice(21) = %d\n", twice(21)); }
END
cat >app/Makefile <<'END'
.RECIPEPREFIX = >
CFLAGS = -O2 -flto
LDFLAGS = -L$(HOME)/.local/lib -Wl,-rpath,$(HOME)/.local/lib
LDLIBS = -ltwice
check: main
> ./main
END
make -C dep install
make -C app -j2 check
