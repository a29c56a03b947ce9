"""The Java, Perl and JavaScript drivers, and the tools that are written in Perl."""

import json
import os
import shutil

from harness import PASSWORD, ROOT, Missing, debian_packages, npm_packages, run


def java_command(source, *arguments):
    """Runs a source file with MariaDB Connector/J."""
    if not shutil.which("java"):
        raise Missing("install default-jre-headless to run this test")
    jar = debian_packages("libmariadb-java") / "usr/share/java/mariadb-java-client.jar"
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", jar, source, *arguments]


def zongji_command(relay, user, count, **start):
    """Prints that many row events as JSON. `start` has zongji's options for where to begin."""
    if not shutil.which("node"):
        raise Missing("install nodejs to run this test")
    module = npm_packages("@vlasky/zongji@0.9.0") / "@vlasky/zongji/index.js"
    login = {"host": relay.host, "port": relay.port, "user": user, "password": PASSWORD}
    return ["node", ROOT / "tests/integration/stream/zongji_rows.mjs", module, json.dumps(login),
            json.dumps(start), count]


def require_perl_driver():
    if run(["perl", "-MDBD::mysql", "-e1"], check=False).returncode != 0:
        raise Missing("install libdbd-mysql-perl to run this test")


def percona_command(tool, *arguments):
    require_perl_driver()
    program = debian_packages("percona-toolkit") / "usr/bin" / tool
    return ["perl", program, "--config", os.devnull, *arguments]
