"""Drives dump_load.c, the load client."""

import itertools
import json
import struct
import subprocess

from harness import PASSWORD, dump

_server_ids = itertools.count(1_000_001)


class DumpLoad:
    """One logged-in client of `source` for each GTID position. `start` sends their requests.

    Each stops after `commits` commits, or at the end of the binlog unless it is to `follow`.
    With `registered_as`, a server, each says that it is a replica at that address.
    After `wait` or `stop`, these hold, with times in seconds:

    login_time       for all clients, one after the other
    first_commits    for each client that saw one, the time from its request to its first commit
    until_all_began  from the first request to the last of those
    elapsed          from the first request to the last byte
    bytes, commits   summed over the clients
    commit_times     with `commits`, the time.monotonic() at which each reached the first client
    """

    def __init__(self, program, source, positions, commits=0, follow=False, tls=False,
                 registered_as=None):
        self._process = subprocess.Popen(
            [program, str(source.port), "repl", PASSWORD, "tls" if tls else "plain", str(commits)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        flags = 0 if follow else dump.NON_BLOCKING
        self._say("".join(_client(source.flavour, position, flags, registered_as)
                          for position in positions))
        if self._process.stdout.readline() != "ready\n":
            raise RuntimeError(f"the load client could not log in to {source}")

    def _say(self, line):
        print(line, file=self._process.stdin, flush=True)

    def start(self):
        self._say("go")
        return self

    def wait(self):
        """Wait until every client is done."""
        output = self._process.stdout.read()
        if self._process.wait() != 0:
            raise RuntimeError("the load client failed")
        result = json.loads(output)
        clients = result["clients"]
        self.login_time = result["login_time"] / 1e9
        self.commit_times = [time / 1e9 for time in result.get("commit_times", [])]
        self.first_commits = [(client["first_commit_at"] - client["requested_at"]) / 1e9
                              for client in clients if client["commits"]]
        self.until_all_began = (max(client["first_commit_at"] for client in clients)
                                - clients[0]["requested_at"]) / 1e9
        self.elapsed = (max(client["done_at"] for client in clients)
                        - clients[0]["requested_at"]) / 1e9
        self.bytes = sum(client["bytes"] for client in clients)
        self.commits = sum(client["commits"] for client in clients)
        return self

    def stop(self):
        """End the clients where they are."""
        self._process.stdin.close()
        return self.wait()

    def close(self):
        self._process.kill()
        self._process.wait()


def _client(flavour, position, flags, registered_as):
    """One input line of the load client, which asks as that flavour's replica does."""
    server_id = next(_server_ids)
    statement = "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32'"
    if flavour == "mariadb":
        statement += f", @mariadb_slave_capability = 4, @slave_connect_state = '{position}'"
        request = dump.file_request(server_id, flags | dump.SEND_ANNOTATE_ROWS)
    else:
        request = dump.gtid_request(server_id, flags, position)
    packets = [request]
    if registered_as:
        packets.append(dump.registration(server_id, registered_as.host, registered_as.port))
    in_hex = ",".join((struct.pack("<I", len(packet)) + packet).hex() for packet in packets)
    return f"{in_hex} {statement}\n"
