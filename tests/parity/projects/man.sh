# shellcheck shell=bash
# expect: doubles a number
# expect: twice (1)
# Its own page, since container images leave the system's out.
mkdir -p ~/.local/bin ~/.local/share/man/man1
printf '%s\n' '.TH TWICE 1' '.SH NAME' 'twice \- doubles a number' >~/.local/share/man/man1/twice.1
man twice
mandb --user-db ~/.local/share/man
whatis twice
