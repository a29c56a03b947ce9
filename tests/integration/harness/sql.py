"""SQL to a server or a relay, which have the same accounts."""

import pymysql
from pymysql.constants import CLIENT

from .system import HOST
from .wait import TIMEOUT

PASSWORD = "pw-4-every-user"
USERS = {"repl": "replica", "monitor": "monitor", "admin": "admin"}  # name: role on a relay

# What a refused statement, login or dump raises; `args` is (code, message).
SqlError = pymysql.MySQLError


class Session(pymysql.connections.Connection):
    """A PyMySQL connection in autocommit mode, with shorthands. `%s` takes an argument."""

    def __init__(self, port=0, user="admin", password=PASSWORD, **options):
        defaults = {"host": HOST, "autocommit": True, "charset": "utf8mb4",
                    "connect_timeout": TIMEOUT, "read_timeout": 2 * TIMEOUT,
                    "max_allowed_packet": 2**30}
        super().__init__(port=port, user=user, password=password, **{**defaults, **options})

    def _execute(self, cursor_class, statement, arguments):
        with self.cursor(cursor_class) as cursor:
            cursor.execute(statement, arguments or None)
            result = cursor.fetchall()
            while cursor.nextset():
                result = cursor.fetchall()
            return list(result)

    def sql(self, statement, *arguments):
        """The rows as a list of tuples; of several statements, the last one's."""
        return self._execute(pymysql.cursors.Cursor, statement, arguments)

    def rows(self, statement, *arguments):
        """The rows as a list of dicts."""
        return self._execute(pymysql.cursors.DictCursor, statement, arguments)

    def row(self, statement, *arguments):
        """The only row, as a dict."""
        rows = self.rows(statement, *arguments)
        assert len(rows) == 1, f"{statement} gave {rows}"
        return rows[0]

    def value(self, statement, *arguments):
        """The first column of the only row."""
        return next(iter(self.row(statement, *arguments).values()))

    def close(self):
        if self.open:
            super().close()


SEVERAL_STATEMENTS = {"client_flag": CLIENT.MULTI_STATEMENTS}


class SqlEndpoint:
    """`sql`, `rows`, `row` and `value` as in Session, on one kept connection per user.

    Session variables therefore last from call to call, until a restart or a lost connection.
    Another thread must use a `connect()` of its own.
    """

    def __init__(self):
        self._sessions = {}

    def connect(self, user="admin", password=PASSWORD, **options):
        """A new Session over TCP, for the caller to close; `options` are PyMySQL's."""
        return Session(self.port, user, password, **options)

    def session(self, user="admin"):
        """The kept connection of that user."""
        if user not in self._sessions or not self._sessions[user].open:
            self._sessions[user] = self._open_session(user)
        return self._sessions[user]

    def _open_session(self, user):
        return self.connect(user)

    def disconnect(self):
        while self._sessions:
            self._sessions.popitem()[1].close()

    def sql(self, statement, *arguments, user="admin"):
        return self.session(user).sql(statement, *arguments)

    def rows(self, statement, *arguments, user="admin"):
        return self.session(user).rows(statement, *arguments)

    def row(self, statement, *arguments, user="admin"):
        return self.session(user).row(statement, *arguments)

    def value(self, statement, *arguments, user="admin"):
        return self.session(user).value(statement, *arguments)

    def gtid_position(self):
        """MariaDB's gtid_binlog_pos or MySQL's gtid_executed, on one line."""
        return self.value(self.installation.gtid_position).replace("\n", "")

    def binlog_position(self):
        """(file, offset) of the binlog's end."""
        status = self.row(self.installation.binlog_status)
        return status["File"], int(status["Position"])

    def binlog_names(self):
        return [row[0] for row in self.sql("SHOW BINARY LOGS")]

    def replica_status(self):
        """SHOW REPLICA STATUS with each column under its old and its new name; {} if empty."""
        status = {}
        for row in self.rows(self.installation.replica_status):
            for column, value in row.items():
                old = column.replace("Source", "Master").replace("Replica_", "Slave_")
                new = column.replace("Master", "Source").replace("Slave_", "Replica_")
                status.update({column: value, old: value, new: value})
        return status

    def status(self, name):
        """One counter of SHOW GLOBAL STATUS, as text."""
        return self.row("SHOW GLOBAL STATUS LIKE %s", name)["Value"]

    def client_command(self, role="client", user="admin"):
        """The start of a command line for a stock tool ("client", "binlog", ...) that logs in."""
        return [self.installation.program(role), "--no-defaults", f"--host={HOST}",
                f"--port={self.port}", f"--user={user}", f"--password={PASSWORD}"]
