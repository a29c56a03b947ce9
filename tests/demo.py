"""`make demo`: a private primary, the relay and replicas on loopback, shown step by step."""

import argparse
import os
import shlex
import shutil
import signal
import sys
import textwrap
import time

from harness import FLAVOURS, PASSWORD, ROOT, Lab, Missing, binrelay_path, gtids_of, read_binlog
from support.archived import FolderArchive, flush
from support.changes import apply_script
from support.diffing import REPAIR_AS_ADMIN
from support.failover_steps import WITNESS
from support.promotions import PROMOTER, prepare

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
        return [self.start_primary, self.start_relay, self.start_replicas, self.write_rows,
                self.compare_files, self.ask_the_relay, self.undo_a_mistake, self.find_drift,
                self.fail_over, self.lose_the_disk]

    def start_primary(self):
        """Start a private primary"""
        self.primary = prepare(self.lab.server())
        self.primary.sql(f"CREATE DATABASE shop; {CREATE_ORDERS}")
        self.primary.enable_semi_sync()
        say(f"{self.primary.value('SELECT VERSION()')} on {self.primary.address}")

    def start_relay(self):
        """Start the relay"""
        self.archive = self.lab.own(FolderArchive(interval="2s"))
        page = {"cluster": "shop", "web.listen": self.lab.port().address}
        self.relay = self.lab.relay(
            self.primary, WITNESS | PROMOTER | REPAIR_AS_ADMIN | self.archive.settings | page)
        self.relay.wait_for_log("mirroring")
        say(f"$ {os.path.relpath(binrelay_path(), ROOT)} --config {self.relay.config_path}")
        say(self.relay.log())

    def start_replicas(self):
        """Point two ordinary replicas at the relay"""
        self.replica, self.standby = self.lab.replica(self.relay), self.lab.replica(self.relay)
        prepare(self.standby).sql("SET GLOBAL read_only = ON")
        for name in ("replica", "standby"):
            getattr(self, name).wait_caught_up(self.primary)
            say(f"{name} {getattr(self, name).address} replicates by GTID from the relay")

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

    def ask_the_relay(self):
        """Ask the relay, with any MySQL client"""
        show("relay", self.relay, "SHOW BINARY LOGS")
        show("relay", self.relay, "SHOW STREAMS", "Server_Id", "State", "File", "Position",
             "Bytes_Behind")
        last_gtid = gtids_of(read_binlog(self.primary.binlog_dir / "bin.000001"))[-1]
        show("relay", self.relay, f"LOCATE GTID '{last_gtid}'", "File", "Position", "Time")

    def undo_a_mistake(self):
        """Delete the wrong rows, find that transaction, and undo it"""
        earlier = self.primary.checksums()
        show("primary", self.primary, "DELETE FROM shop.orders WHERE quantity < 10")
        self.relay.wait_caught_up(self.primary)
        mistake, = show("relay", self.relay, "SHOW TRANSACTIONS SINCE '20m' WHERE Deleted > 1",
                        "Gtid", "Time", "Tables", "Deleted", "Statement")
        show("relay", self.relay, f"SHOW CHANGES IN '{mistake['Gtid']}'", "Type", "Before")
        apply_script(self.primary, self.command("undo", mistake["Gtid"]))
        say("The primary's client has run that script.")
        assert self.primary.checksums() == earlier
        self.replica.assert_same_data(self.primary)
        show("replica", self.replica, "SELECT * FROM shop.orders")

    def find_drift(self):
        """Change a row on the replica alone, and let a diff find and repair it"""
        self.replica.sql("SET sql_log_bin = 0")
        show("replica", self.replica, "UPDATE shop.orders SET quantity = 3 WHERE item = 'rope'")
        self.command("diff", self.replica.address, expected_status=1)
        show("relay", self.relay, "SHOW DIFF LAST ROWS")
        self.command("diff", "--repair", self.replica.address)
        self.command("diff", self.replica.address)

    def command(self, name, *arguments, expected_status=0):
        say(f"$ binrelay {name} --config {self.relay.config_path.name} {' '.join(arguments)}")
        result = self.relay.command(name, *arguments)
        say(textwrap.indent(result.stdout + result.stderr, "    "))
        assert result.returncode == expected_status
        return result.stdout

    def fail_over(self):
        """Kill the primary and promote the standby; the replica is not touched"""
        self.standby.sql("STOP REPLICA")
        say("The standby lags, and commits wait until they are on the relay's disk (semi-sync).")
        show("primary", self.primary,
             "INSERT INTO shop.orders (item, quantity) VALUES ('last before the crash', 1)")
        say(f"$ kill -9 {self.primary.pid}")
        self.primary.kill()

        self.command("promote", self.standby.address)
        self.primary = self.standby
        show("primary", self.primary,
             "INSERT INTO shop.orders (item, quantity) VALUES ('first after the failover', 1)")
        self.replica.assert_same_data(self.primary)
        show("replica", self.replica, "SELECT * FROM shop.orders")
        show("relay", self.relay, "SHOW TIMELINES", "Timeline", "Primary", "First_File",
             "Last_File")

    def lose_the_disk(self):
        """Lose the relay's disk; an empty data folder rebuilds itself from the archive"""
        flush(self.relay, self.primary)
        show("relay", self.relay, "SHOW ARCHIVE STATUS", "State", "Archived_Gtid", "Files",
             "Log_Bytes", "Stored_Bytes")
        for key in sorted(self.archive.objects()):
            if not key.startswith("manifest/"):
                say(f"    {self.archive.folder / key}")
        say(f"$ kill -9 {self.relay.pid}; rm -r {self.relay.data_dir}")
        self.relay.kill()
        shutil.rmtree(self.relay.data_dir)

        say(self.relay.start().wait_for_log("rebuilt the data folder"))
        say(self.relay.wait_for_log("mirroring"))
        show("primary", self.primary,
             "INSERT INTO shop.orders (item, quantity) VALUES ('first after the rebuild', 1)")
        say("A new, empty replica gets the whole history, most of it from the archive.")
        newcomer = self.lab.replica(self.relay)
        newcomer.assert_same_data(self.primary)
        show("newcomer", newcomer, "SELECT * FROM shop.orders")

    def stay_up(self):
        """Everything stays up until Ctrl-C. To connect:"""
        for name in ("primary", "relay", "replica"):
            say(f"{name + ':':9}{shlex.join(getattr(self, name).client_command())}")
        admin = [str(binrelay_path()), "admin", "--config", str(self.relay.config_path)]
        say(f"{'admin:':9}{shlex.join([*admin, 'SHOW HELP'])}")
        say(f"{'page:':9}http://{self.relay.config['web']['listen']}/ "
            f"(user admin, password {PASSWORD})")
        say(f"{'log:':9}tail -f {self.relay.log_path}")
        while True:
            time.sleep(3600)


def main():
    parser = argparse.ArgumentParser(prog="make demo")
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--flavour", choices=FLAVOURS, default=FLAVOURS[0])
    parser.add_argument("--server-version", help="by default the machine's MariaDB, or MySQL 8.4")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    try:
        with Lab(arguments.flavour, versions=[arguments.server_version]) as lab:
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
