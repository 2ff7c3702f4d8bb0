# shellcheck shell=bash
# expect: 1 of 1 test suites (1 of 1 test cases) passed
mkdir dep app ~/.cabal
# The file that cabal would write names a remote repository.
touch ~/.cabal/config
echo 'packages: dep app' >cabal.project
cat >dep/twice.cabal <<'END'
cabal-version: 2.0
name: twice
version: 1.0
build-type: Simple
library
  exposed-modules: Twice
  build-depends: base
END
printf 'module Twice where\ntwice :: Int -> Int\ntwice = (* 2)\n' >dep/Twice.hs
cat >app/app.cabal <<'END'
cabal-version: 2.0
name: app
version: 1.0
build-type: Simple
test-suite doubles
  type: exitcode-stdio-1.0
  main-is: Main.hs
  build-depends: base, twice
END
printf 'import Twice\nmain = if twice 21 == 42 then pure () else fail "wrong"\n' >app/Main.hs
cabal test --offline app
