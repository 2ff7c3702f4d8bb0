# shellcheck shell=bash
# conda: rust/bin/cargo
# expect: test result: ok. 1 passed
# expect: twice(21) = 42
export CARGO_NET_OFFLINE=true
cargo new --lib twice
echo 'pub fn of(n: i32) -> i32 { 2 * n }' >twice/src/lib.rs
cargo new app
cd app || exit
cat >src/main.rs <<'END'
fn main() { println!("twice(21) = {}", twice::of(21)); }
#[test]
fn doubles() { assert_eq!(twice::of(21), 42); }
END
cargo add --path ../twice
cargo test
cargo install --path . --root ~/.local
app
