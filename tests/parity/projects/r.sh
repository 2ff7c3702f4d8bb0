# shellcheck shell=bash
# expect: twice(21) = 42
mkdir -p twice/R ~/R
cat >twice/DESCRIPTION <<'END'
Package: twice
Version: 1.0
Title: Doubles
Description: Doubles a number.
Author: Nobody
Maintainer: Nobody <nobody@example.test>
License: MIT
END
echo 'export(twice)' >twice/NAMESPACE
echo 'twice <- function(n) 2 * n' >twice/R/twice.R
export R_LIBS_USER=~/R
R CMD build twice
R CMD INSTALL twice_1.0.tar.gz
Rscript -e 'cat("twice(21) =", parallel::mclapply(c(1, 21), twice::twice, mc.cores = 2)[[2]], "\n")'
