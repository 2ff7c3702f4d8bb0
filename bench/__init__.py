"""The benchmarks. `./dev bench` runs them, and docs/development.md tells how to add one."""
