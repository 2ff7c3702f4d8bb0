# shellcheck shell=bash
# expect: twice(21) = 42
mkdir dep app
printf '%s\n' '(lang dune 2.0)' '(package (name twice))' >dep/dune-project
echo '(library (public_name twice))' >dep/dune
echo 'let apply n = 2 * n' >dep/twice.ml
echo '(lang dune 2.0)' >app/dune-project
echo '(test (name app) (libraries twice))' >app/dune
printf '%s\n' 'let () = Printf.printf "twice(21) = %d\n" (Twice.apply 21)' >app/app.ml
(cd dep && dune build @install && dune install --prefix ~/.local --libdir ~/.local/lib)
cd app || exit
OCAMLPATH=~/.local/lib dune runtest
