"""CPU time for mirroring the binlog, beside the flavour's own tool with --raw."""

import functools
import resource
import shutil
import tempfile

from harness import run as run_program

from . import bare
from .big_log import FIRST_FILE, LARGE_TRANSACTION_BYTES
from .frame import GB, LONG_WAIT

WITHOUT_TLS = {"mariadb": ["--skip-ssl"],
               "mysql": ["--ssl-mode=DISABLED", "--get-server-public-key"]}


def cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def mirror_with_relay(bench, primary):
    relay = bench.mirror(primary)
    relay.stop()
    shutil.rmtree(relay.data_dir)


def mirror_with_tool(bench, primary):
    with tempfile.TemporaryDirectory() as folder:
        run_program([*primary.client_command("binlog", "repl"), *WITHOUT_TLS[bench.flavour],
                     "--read-from-remote-server", "--raw", f"--result-file={folder}/", FIRST_FILE],
                    timeout=LONG_WAIT)


def compare(bench, name, log, times=None):
    primary = log.primary(bench.lab)

    def cpu_per_gb(mirror):
        """Of the whole process, from its start to its exit."""
        before = cpu_of_ended_children()
        mirror(bench, primary)
        return (cpu_of_ended_children() - before) / (log.size / GB)

    ours, theirs, floor = bench.medians(
        lambda measure: measure(), functools.partial(cpu_per_gb, mirror_with_relay),
        functools.partial(cpu_per_gb, mirror_with_tool),
        functools.partial(bare.storing_cpu_per_gb, log.path))
    bench.report(name, "s", ours, theirs, against="--raw", times=times)
    bench.report(f"{name}, beside a bare copy", "s", ours, floor, against="bare")


def run(bench):
    compare(bench, "CPU per GB", bench.big_log(), times=8)
    compare(bench, "CPU per GB, large rows",
            bench.big_log(transaction_bytes=LARGE_TRANSACTION_BYTES))
