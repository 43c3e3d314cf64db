"""Benchmarks of Catamount against other runtimes. `make help` lists their targets."""
