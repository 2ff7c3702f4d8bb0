# shellcheck shell=bash
# expect: Result: PASS
# expect: twice(21) = 42
mkdir -p lib t
cat >lib/Twice.pm <<'END'
package Twice;
sub of { 2 * shift }
1;
END
echo 'use ExtUtils::MakeMaker; WriteMakefile(NAME => "Twice", VERSION => "1.0");' >Makefile.PL
echo 'use Test::More tests => 1; use Twice; is(Twice::of(21), 42);' >t/twice.t
perl Makefile.PL INSTALL_BASE="$HOME/perl5"
make test install
perl -I ~/perl5/lib/perl5 -MTwice -E 'say "twice(21) = ", Twice::of(21)'
