"""Servers and witness relays for `binrelay promote`, for the tests and the benchmark."""

import subprocess
import threading

from harness import HOST, PASSWORD, SqlError, binrelay_path, wait_until

from .failover_steps import WITNESS, insert_token, tokens_on, wait_for_witnesses

PROMOTER = {"failover.user": "dba", "failover.password": PASSWORD}
# What docs/guides/fail-over.md asks for.
DBA_GRANTS = {
    "mariadb": "RELOAD, SLAVE MONITOR, REPLICATION SLAVE ADMIN, REPLICATION MASTER ADMIN, "
               "READ_ONLY ADMIN, SUPER",
    "mysql": "RELOAD, REPLICATION CLIENT, REPLICATION_SLAVE_ADMIN, SYSTEM_VARIABLES_ADMIN",
    "5.7": "RELOAD, REPLICATION CLIENT, SUPER",
}


def prepare(server):
    """Give it the account for promotions, one that read_only stops, and the semi-sync plugin."""
    grants = DBA_GRANTS["5.7" if server.installation.version.startswith("5.7") else server.flavour]
    server.sql(f"SET sql_log_bin = 0; CREATE USER dba IDENTIFIED BY '{PASSWORD}'; "
               f"CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT {grants} ON *.* TO dba; "
               "GRANT SELECT, INSERT ON *.* TO app")
    if server.installation.semi_sync_plugin and not server.sql("SELECT 1 FROM mysql.plugin"):
        server.sql(f"INSTALL PLUGIN {server.installation.semi_sync_plugin}")
    server.sql("SET sql_log_bin = 1")
    return server


def make_peers(relays, settings=None):
    """Write the same list of peers into each relay's file."""
    for relay in relays:
        relay.configure({"peers.addresses": [each.address for each in relays],
                         "peers.user": "admin", "peers.password": PASSWORD, "peers.timeout": "60s",
                         **(settings or {})})


class Cluster:
    """A semi-sync primary, witness relays that are peers, and read-only replicas behind them."""

    def __init__(self, lab, relays=2, replicas=1, settings=None, server_options=()):
        self.lab = lab
        self._server_options = server_options
        self.primary = prepare(lab.server(*server_options))
        self.primary.create_table()
        self.primary.enable_semi_sync()
        self.relays = [lab.relay(self.primary, {**WITNESS, **PROMOTER, **(settings or {})},
                                 start=False) for _ in range(relays)]
        if relays > 1:
            make_peers(self.relays)
        for relay in self.relays:
            relay.start()
        for relay in self.relays:
            relay.wait_caught_up(self.primary)
        wait_for_witnesses(self.primary, relays)
        self.replicas = [self.add_replica(self.relays[number % relays])
                         for number in range(replicas)]

    def add_replica(self, source):
        replica = prepare(self.lab.server(*self._server_options)).replicate_from(source, host=HOST)
        replica.sql("SET GLOBAL read_only = 1")
        replica.wait_caught_up(self.primary)
        return replica

    def assert_led_by(self, primary, tokens=()):
        """It takes commits, has the tokens, and every running relay acknowledges for it."""
        assert not is_read_only(primary)
        assert semi_sync(primary, "enabled") == 1
        for relay in self.relays:
            if relay.running:
                wait_until(lambda: acknowledged_port(relay) == primary.port, f"{relay} to follow")
        with primary.connect("app") as session:
            insert_token(session)
        assert set(tokens) <= set(tokens_on(primary))


def commit(server, count=5):
    with server.connect("app") as session:
        return [insert_token(session) for _ in range(count)]


def is_read_only(server):
    return bool(server.value("SELECT @@global.read_only"))


def semi_sync(server, name):
    return server.value(f"SELECT @@global.{server.installation.semi_sync_variable}{name}")


def acknowledged_port(relay):
    """The port of the server that the relay mirrors, or None."""
    status = relay.replica_status()
    return status["Master_Port"] if status["Slave_IO_Running"] == "Yes" else None


def promote(relay, server, *options, status=0):
    """Run the command, demand that exit status, and return all that it has printed."""
    result = relay.command("promote", *options, server.address)
    output = result.stdout + result.stderr
    assert result.returncode == status, output
    assert PASSWORD not in output
    return output


def start_promote(relay, server, *options):
    """The running command, whose errors go to its stdout."""
    return subprocess.Popen(
        [binrelay_path(), "promote", "--config", relay.config_path, *options, server.address],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class Application:
    """One writer for each server, all the time, whether or not that server is the primary.

    `commits` has (token, server, time) for each commit that a client was told has succeeded.
    """

    def __init__(self, servers, pause=0.002, clock=lambda: None):
        self.commits = []
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=(server, pause, clock),
                                          daemon=True) for server in servers]
        for thread in self._threads:
            thread.start()

    def _write(self, server, pause, clock):
        while not self._stopping.wait(10 * pause):
            try:
                with server.connect("app") as session:
                    while not self._stopping.wait(pause):
                        try:
                            self.commits.append((insert_token(session), server, clock()))
                        except SqlError:
                            if not session.open:
                                raise
            except SqlError:
                pass

    def wait_for_commit_on(self, server):
        seen = len(self.commits)
        wait_until(lambda: any(where is server for _, where, _ in self.commits[seen:]),
                   f"a commit on {server}")

    @property
    def tokens(self):
        return [token for token, _, _ in self.commits]

    def close(self):
        self._stopping.set()

    def stop(self):
        self.close()
        for thread in self._threads:
            thread.join()
