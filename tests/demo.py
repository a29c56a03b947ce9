"""`make demo`: one bad day at a shop, played by real servers on loopback.

What follows a prompt is run, and its answer is real. What the story says of the result is asserted.
"""

import argparse
import re
import shlex
import signal
import sys
import textwrap
import time
from pathlib import Path

from harness import FLAVOURS, HOST, PASSWORD, Lab, Missing, binrelay_path, run, wait_until
from support.archived import FolderArchive, lose_disk
from support.diffing import REPAIR_AS_ADMIN
from support.failover_steps import WITNESS, wait_for_witnesses
from support.promotions import PROMOTER, prepare

OPENING = "One bad day at a shop: four things go wrong, and no order is lost."
CREATE_ORDERS = ("CREATE TABLE shop.orders "
                 "(id INT AUTO_INCREMENT PRIMARY KEY, item VARCHAR(40), quantity INT)")
ARCHIVE_INTERVAL = "2s"
ORDERS = [("anvil", 1), ("rope", 30), ("lantern", 2), ("compass", 5), ("tent", 1)]


def say(text=""):
    for line in text.splitlines() or [""]:
        print(f"   {line}".rstrip(), flush=True)


def quote(output):
    say(textwrap.indent(output, "    "))


def conclude(text):
    say(f"\n{text}")


def show(name, endpoint, statement, *columns):
    """Run a statement, and print it with its rows: all columns, or those named."""
    say(f"{name}> {statement}")
    rows = endpoint.rows(statement)
    if rows:
        columns = columns or list(rows[0])
        cells = [columns, *([str(row[column]) for column in columns] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        for line in cells:
            quote("  ".join(cell.ljust(width) for cell, width in zip(line, widths)))
    return rows


def excerpt(output, pattern):
    """The lines in which the pattern is found, with "..." for each run of others."""
    kept = []
    for line in output.splitlines():
        if re.search(pattern, line):
            kept.append(line)
        elif kept[-1:] != ["..."]:
            kept.append("...")
    return "\n".join(kept)


def orders_on(server):
    return list(server.sql("SELECT item, quantity FROM shop.orders ORDER BY id"))


class Demo:
    """Each step's docstring is its heading."""

    def __init__(self, lab):
        self.lab = lab
        self.orders = []  # those that a primary has confirmed

    def steps(self):
        return [self.open_the_shop, self.undo_a_mistake, self.repair_drift, self.fail_over,
                self.lose_the_disk, self.close_the_shop]

    def take_orders(self, name, primary, count):
        new = ORDERS[len(self.orders):][:count]
        show(name, primary,
             f"INSERT INTO shop.orders (item, quantity) VALUES {', '.join(map(repr, new))}")
        self.orders += new

    def assert_has_all_orders(self, replica, primary):
        replica.wait_caught_up(primary)
        assert orders_on(replica) == orders_on(primary) == self.orders

    def command(self, name, *arguments, redirection="", check=True):
        """Print a binrelay command, run it, and return the CompletedProcess."""
        words = ["binrelay", name, "--config", self.relay.config_path.name, *arguments]
        say(f"$ {shlex.join(words)} {redirection}")
        return self.relay.command(name, *arguments, check=check)

    def start_servers(self):
        self.db1 = prepare(self.lab.server())
        self.db1.sql(f"CREATE DATABASE shop; {CREATE_ORDERS}; GRANT TRIGGER ON shop.* TO repl")
        self.db1.enable_semi_sync()
        archive = self.lab.own(FolderArchive(interval=ARCHIVE_INTERVAL))
        page = {"cluster": "shop", "web.listen": self.lab.port().address}
        self.relay = self.lab.relay(
            self.db1, WITNESS | PROMOTER | REPAIR_AS_ADMIN | archive.settings | page)
        wait_for_witnesses(self.db1)
        self.db2, self.db3 = prepare(self.lab.replica(self.relay)), self.lab.replica(self.relay)
        self.db2.sql("SET GLOBAL read_only = ON")

    def open_the_shop(self):
        """The shop opens. Its replicas read from binrelay, as if that were the primary."""
        self.start_servers()
        say(f"db1    {self.db1.address}  the primary, {self.db1.value('SELECT VERSION()')}")
        say(f"relay  {self.relay.address}  copies db1's binlog; each commit waits for that copy")
        say(f"db2    {self.db2.address}  replicates from the relay, and is the standby")
        say(f"db3    {self.db3.address}  replicates from the relay")
        say()
        self.take_orders("db1", self.db1, 3)
        self.assert_has_all_orders(self.db3, self.db1)
        show("db3", self.db3, "SELECT * FROM shop.orders")

    def undo_a_mistake(self):
        """Someone deletes the wrong orders. The relay finds the transaction, and reverses it."""
        show("db1", self.db1, "DELETE FROM shop.orders WHERE quantity < 10")
        self.relay.wait_caught_up(self.db1)
        mistake, = show("relay", self.relay, "SHOW TRANSACTIONS SINCE '20m' WHERE Deleted > 0",
                        "Gtid", "Tables", "Deleted")
        undo = self.command("undo", mistake["Gtid"], redirection="> undo.sql")
        quote(undo.stderr)
        client = self.db1.client_command()
        say(f"$ {Path(client[0]).name} --host={HOST} --port={self.db1.port} ... < undo.sql")
        run(client, input=undo.stdout)
        for replica in (self.db2, self.db3):
            self.assert_has_all_orders(replica, self.db1)
        conclude("The orders are back, on db1 and on both replicas.")

    def repair_drift(self):
        """Someone edits an order on the standby alone. The relay finds that, and repairs it."""
        show("db2", self.db2, "SET sql_log_bin = 0; "
             "UPDATE shop.orders SET quantity = 3 WHERE item = 'rope'")
        self.db2.sql("SET sql_log_bin = 1")
        quote(self.command("diff", "--repair", self.db2.address).stdout)
        self.assert_has_all_orders(self.db2, self.db1)
        conclude("db2 equals db1 again, and just in time.")

    def fail_over(self):
        """db1 dies, with an order that the standby has not received. The relay has it."""
        show("db2", self.db2, "STOP REPLICA")
        self.take_orders("db1", self.db1, 1)
        say(f"$ kill -9 {self.db1.pid}    # db1")
        self.db1.kill()
        assert orders_on(self.db2) == self.orders[:-1]

        steps = self.command("promote", self.db2.address).stdout
        quote(excerpt(steps, r"^check|it has all|is the primary\.$"))
        self.take_orders("db2", self.db2, 1)
        self.assert_has_all_orders(self.db3, self.db2)
        conclude("db2 got the compass order from the relay, and is the primary. "
                 "Nobody touched db3.")

    def lose_the_disk(self):
        """The relay loses its disk. It starts empty, and rebuilds itself from its archive."""
        self.relay.wait_caught_up(self.db2)
        show("relay", self.relay, f"FLUSH ARCHIVE    -- otherwise done every {ARCHIVE_INTERVAL}")
        say(f"$ kill -9 {self.relay.pid}; rm -r {self.relay.data_dir.name}    # the relay")
        lose_disk(self.relay)
        say(f"$ binrelay --config {self.relay.config_path.name} &")
        rebuilt = self.relay.start().wait_for_log("rebuilt the data folder")
        quote(re.sub(r"^\S+ info|(?<=file://)\S+(?=,)", "...", rebuilt))
        self.relay.wait_for_log("mirroring")
        self.db4 = self.lab.replica(self.relay)
        self.assert_has_all_orders(self.db4, self.db2)
        conclude(f"A new, empty replica, db4 on {self.db4.address}, replays the whole day from it.")

    def close_the_shop(self):
        """The shop closes, with every order on every server that is left."""
        self.assert_has_all_orders(self.db3, self.db2)
        show("db4", self.db4, "SELECT * FROM shop.orders")
        wait_until(lambda: len(self.relay.rows("SHOW STREAMS")) == 2, "db3 to reconnect")
        # An alert about this machine, such as a nearly full disk, is no failure of the demo.
        status = self.command("status", check=False)
        quote(status.stdout + status.stderr)

    def stay_up(self):
        """Everything stays up until Ctrl-C. To connect:"""
        for name, endpoint in {"db2": self.db2, "relay": self.relay, "db3": self.db3}.items():
            say(f"{name + ':':7}{shlex.join(endpoint.client_command())}")
        admin = [str(binrelay_path()), "admin", "--config", str(self.relay.config_path)]
        say(f"admin: {shlex.join([*admin, 'SHOW HELP'])}")
        say(f"page:  http://{self.relay.config['web']['listen']}/ "
            f"(user admin, password {PASSWORD})")
        say(f"log:   tail -f {self.relay.log_path}")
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
            print(OPENING, flush=True)
            demo = Demo(lab)
            for number, step in enumerate(demo.steps() + [demo.stay_up] * arguments.keep, 1):
                print(f"\n{number}. {step.__doc__}\n", flush=True)
                step()
    except Missing as missing:
        return str(missing)
    except KeyboardInterrupt:
        pass
    print("\nThe servers are stopped and their files removed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
