"""The benchmarks of `make bench`.

Each is a module bench_NAME.py with a function `run(bench)`, which is called once for each server
with a frame.Bench. The first line of its docstring is its heading. A module may set SERVERS.
"""
