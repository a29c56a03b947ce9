"""`make demo`: a private primary, the relay and a replica on loopback, shown step by step."""

import argparse
import os
import shlex
import signal
import sys
import time

from harness import FLAVOURS, ROOT, Lab, Missing, binrelay_path

CREATE_ORDERS = ("CREATE TABLE shop.orders "
                 "(id INT AUTO_INCREMENT PRIMARY KEY, item VARCHAR(40), quantity INT)")


def say(text=""):
    for line in text.splitlines() or [""]:
        print(f"   {line}".rstrip(), flush=True)


def show(name, endpoint, statement, *columns):
    """Run a statement, and print it with its rows: all columns, or those named."""
    say(f"{name}> {statement}")
    rows = endpoint.rows(statement)
    if rows:
        columns = columns or list(rows[0])
        cells = [columns, *([str(row[column]).replace("\n", "") for column in columns]
                            for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        for line in cells:
            say("    " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths)))
    return rows


class Demo:
    """Each step's docstring is its heading."""

    def __init__(self, lab):
        self.lab = lab

    def steps(self):
        return [self.start_primary, self.start_relay, self.start_replica, self.write_rows,
                self.compare_files]

    def start_primary(self):
        """Start a private primary"""
        self.primary = self.lab.server()
        self.primary.sql(f"CREATE DATABASE shop; {CREATE_ORDERS}")
        say(f"{self.primary.value('SELECT VERSION()')} on {self.primary.address}")

    def start_relay(self):
        """Start the relay"""
        self.relay = self.lab.relay(self.primary).wait_caught_up(self.primary)
        say(f"$ {os.path.relpath(binrelay_path(), ROOT)} --config {self.relay.config_path}")
        say(self.relay.log())

    def start_replica(self):
        """Point an ordinary replica at the relay"""
        self.replica = self.lab.replica(self.relay)
        self.replica.wait_caught_up(self.primary)
        say(f"{self.replica.address} replicates by GTID from {self.relay.address}")

    def write_rows(self):
        """Write on the primary, and read on the replica"""
        show("primary", self.primary, "INSERT INTO shop.orders (item, quantity) "
             "VALUES ('anvil', 1), ('rope', 30), ('lantern', 2)")
        self.replica.assert_same_data(self.primary)
        show("replica", self.replica, "SELECT * FROM shop.orders")

    def compare_files(self):
        """The relay's files are the primary's, byte for byte"""
        self.primary.rotate()
        self.relay.assert_mirrors(self.primary)
        for name, contents in self.relay.stored_files().items():
            say(f"{self.relay.binlog_dir / name}: {len(contents)} bytes, equal")

    def stay_up(self):
        """Everything stays up until Ctrl-C. To connect:"""
        for name in ("primary", "relay", "replica"):
            say(f"{name + ':':9}{shlex.join(getattr(self, name).client_command())}")
        admin = [str(binrelay_path()), "admin", "--config", str(self.relay.config_path)]
        say(f"{'admin:':9}{shlex.join([*admin, 'SHOW HELP'])}")
        say(f"{'log:':9}tail -f {self.relay.log_path}")
        while True:
            time.sleep(3600)


def main():
    parser = argparse.ArgumentParser(prog="make demo")
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--flavour", choices=FLAVOURS, default=FLAVOURS[0])
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    try:
        with Lab(arguments.flavour) as lab:
            demo = Demo(lab)
            for number, step in enumerate(demo.steps() + [demo.stay_up] * arguments.keep, 1):
                print(f"\n{number}. {step.__doc__}", flush=True)
                step()
    except Missing as missing:
        return str(missing)
    except KeyboardInterrupt:
        pass
    print("\nThe servers are stopped and their files removed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
