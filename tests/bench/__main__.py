"""Runs the benchmarks, and writes each one's figures to BUILD/bench/results/NAME-SERVER.json."""

import argparse
import importlib
import json
import os
import re
import resource
import sys
import time
import traceback
from pathlib import Path

from harness import Missing

from .frame import GB, SERVERS, Bench

NAMES = sorted(path.stem.removeprefix("bench_")
               for path in Path(__file__).parent.glob("bench_*.py"))


def size(text):
    """Bytes from "32M" or "1G"."""
    return int(float(text[:-1]) * {"M": 10**6, "G": GB}.get(text[-1].upper(), float("nan")))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--only", action="append", choices=NAMES)
    parser.add_argument("--flavour", action="append", choices=SERVERS)
    parser.add_argument("--size", type=size, default=GB)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"


def run_one(name, module, server, arguments):
    began = time.monotonic()
    bench = Bench(server, arguments.build, arguments.size, arguments.rounds)
    with bench.lab:
        module.run(bench)
    results = arguments.build / "bench/results"
    results.mkdir(parents=True, exist_ok=True)
    (results / f"{name}-{server}.json").write_text(json.dumps({
        "benchmark": name, "server": server, "version": bench.lab.installation().version,
        "machine": machine(), "size": arguments.size, "rounds": arguments.rounds,
        "seconds": round(time.monotonic() - began), "figures": bench.figures}, indent=2) + "\n")


def main():
    arguments = parse_arguments()
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    print(f"{machine()}; median of {arguments.rounds} rounds; {arguments.size / GB:g} GB of binlog"
          + ("" if arguments.size == GB else ", while the goals are for 1 GB"))

    failed = []
    for name in arguments.only or NAMES:
        module = importlib.import_module(f".bench_{name}", __package__)
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        for server in getattr(module, "SERVERS", SERVERS):
            try:
                if server in (arguments.flavour or SERVERS):
                    run_one(name, module, server, arguments)
            except Missing as missing:
                print(f"  {server:8}skipped: {missing}")
            except Exception:
                traceback.print_exc()
                failed.append(f"{name} on {server}")
    return f"failed: {', '.join(failed)}" if failed else 0


sys.exit(main())
