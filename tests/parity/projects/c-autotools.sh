# shellcheck shell=bash
# expect: # PASS:  1
# expect: twice(21) = 42
cat >configure.ac <<'END'
AC_INIT([twice], [1.0])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT
AC_FUNC_FORK
AC_FUNC_MMAP
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
END
cat >Makefile.am <<'END'
lib_LTLIBRARIES = libtwice.la
libtwice_la_SOURCES = twice.c
bin_PROGRAMS = app
app_LDADD = libtwice.la
TESTS = app
END
echo 'int twice(int n) { return 2 * n; }' >twice.c
cat >app.c <<'END'
#include <stdio.h>
int twice(int n);
int main(void) { printf("twice(21) = %d\n", twice(21)); return !(HAVE_WORKING_FORK && HAVE_MMAP); }
END
autoreconf --install
./configure --prefix="$HOME/.local"
make -j2 check install dist
~/.local/bin/app
