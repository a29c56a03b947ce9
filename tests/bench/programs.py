"""The command lines of the programs that make load or serve as a baseline."""

import shutil

from harness import HOST, PASSWORD, Missing

# For each flavour's own client tools.
WITHOUT_TLS = {"mariadb": "--skip-ssl", "mysql": "--ssl-mode=DISABLED"}


def require(program, package=None):
    if not shutil.which(program):
        raise Missing(f"install {package or program}")


def sysbench(test, port, database, rows, *arguments, user="admin", password=PASSWORD):
    """For one table of that many rows."""
    require("sysbench")
    return ["sysbench", test, f"--mysql-host={HOST}", f"--mysql-port={port}",
            f"--mysql-user={user}", f"--mysql-password={password}", f"--mysql-db={database}",
            f"--table-size={rows}", *arguments]


def oltp_write_only(server, *arguments):
    """Four writers on a small table in the database `app`."""
    return sysbench("oltp_write_only", server.port, "app", 100_000, "--rand-type=uniform",
                    "--threads=4", *arguments)
