"""What a release wrote and answered, as compatibility/record.py saved it.

`observe` asks a relay that runs on a saved data folder, with no primary. The recorder calls it
with the released binary and the tests with today's, so the release itself is the oracle.
"""

import hashlib
import json
import re
import tarfile

from harness import ROOT, SqlError, gtids_of

from .metrics import metrics_page

RELEASES = ROOT / "tests/integration/compatibility"
RELEASE_NAMES = ("0.1.0",)  # commit 95ad631, data folder 1
SETTINGS = {"index.span": "1KiB"}

# Every form of every statement, in an order in which each leaves work for the next.
READING_STATEMENTS = """
SHOW MASTER STATUS; SHOW BINLOG STATUS; SHOW BINARY LOG STATUS; SHOW BINARY LOGS; SHOW MASTER LOGS
SHOW BINLOG EVENTS; SHOW BINLOG EVENTS IN 'bin.000002' FROM 4 LIMIT 1, 2
SHOW SLAVE STATUS; SHOW REPLICA STATUS; SHOW ALL SLAVES STATUS; SHOW ALL REPLICAS STATUS
SHOW STREAMS; SHOW REPLICAS; SHOW SLAVE HOSTS; SHOW PROCESSLIST; SHOW FULL PROCESSLIST
SHOW VARIABLES; SHOW GLOBAL VARIABLES LIKE 'version%'; SHOW STATUS; SHOW SESSION STATUS
SHOW TIMELINES; SHOW SEQUENCES; SHOW GAPS; SHOW ALL GAPS; SHOW GAP FINDINGS
SHOW DIFFS; SHOW DIFF 1; SHOW DIFF LAST; SHOW DIFF 1 ROWS; SHOW DIFF 1 LOG; SHOW DIFF 1 REPAIR
SHOW DIFF 1 JSON; LOCATE GTID '{gtid}'; LOCATE TIME '{time}'; SHOW INDEX STATUS
SHOW RETENTION; SHOW PINS; SHOW DAMAGE; HELP; SHOW HELP 'pin'; SHOW CONFIG; SHOW GRANTS
SHOW WARNINGS; SHOW ERRORS; SHOW DATABASES; SHOW SCHEMAS; SHOW ENGINES; SHOW PLUGINS
USE information_schema; BEGIN; START TRANSACTION; COMMIT WORK; ROLLBACK; DO SLEEP(0)
SET @a = 1, SESSION autocommit = 1, NAMES utf8mb4; SET STATEMENT max_statement_time = 1 FOR DO 1
SET SESSION TRANSACTION READ ONLY; KILL QUERY 999999; SELECT @@binrelay_timeline AS number
SELECT * FROM processlist; SELECT * FROM global_status; SELECT * FROM global_variables
SELECT * FROM session_status; SELECT * FROM session_variables; SELECT * FROM engines
SELECT * FROM plugins; SELECT * FROM innodb_cmp; SELECT * FROM innodb_cmpmem
SELECT * FROM performance_schema.replication_group_members
SELECT BINLOG_GTID_POS('bin.000002', 4), MASTER_POS_WAIT('bin.000001', 4, 1), SLEEP(0)
SELECT COALESCE(1), CONCAT(1), CONNECTION_ID(), CURRENT_USER(), DATABASE(), FROM_UNIXTIME(1)
SELECT IF(1, 2, 3), IFNULL(1, 2), LENGTH(1), LOWER(1), UPPER(1), NOW(), REPLACE(1, 2, 3), USER()
SELECT SUBSTRING_INDEX(1, 2, 3), UNIX_TIMESTAMP(), UTC_TIMESTAMP(), VERSION(), SCHEMA()
SELECT DATE_ADD(NOW(), INTERVAL 1 DAY), DATE_SUB(NOW(), INTERVAL 1 WEEK), CURRENT_TIMESTAMP
SELECT MASTER_GTID_WAIT('', 1); SELECT WAIT_FOR_EXECUTED_GTID_SET('', 1)
SELECT GTID_SUBSET('', ''), GTID_SUBTRACT('', '')
"""
CHANGING_STATEMENTS = """
RELOAD; REBUILD INDEX; CREATE PIN 'new' AT '{gtid}' FOR '1h'; DELETE PIN 'new'; DELETE PIN 'backup'
DELETE GAP 1; EXPIRE GAP 999; RESET GAP FINDINGS; SET GLOBAL rpl_semi_sync_slave_enabled = 0
CREATE DIFF ON '{nowhere}' TABLES 'app.*' WITH {diff_options}; STOP DIFF LAST; RESUME DIFF LAST
DELETE DIFF LAST; DELETE DIFF ALL; STOP REPLICA; STOP ALL SLAVES; RESET MASTER; RESET SLAVE ALL
CHANGE MASTER TO MASTER_USER = 'a', MASTER_PASSWORD = 'not-a-secret'; START REPLICA
STOP SLAVE; CHANGE REPLICATION SOURCE TO SOURCE_USER = 'b'; START REPLICA FORCE
PURGE BINARY LOGS BEFORE '2001-01-01'; PURGE MASTER LOGS TO 'bin.000001'
"""
DIFF_OPTIONS = ("exclude = 'a.b', ignore_columns = 'c', method = 'checksum', row_limit = 5, "
                "max_duration = '1h', samples = 1, only_keys = 'true', rows_per_second = 9, "
                "max_lag = '1s', max_threads_running = 9, chunk_time = '1s', chunk_rows = 9, "
                "max_hold = '1s', retry_for = '1m'")

# The listings that show what the folder holds, each without the columns that follow the clock.
LISTINGS = {
    "SHOW TIMELINES": (), "SHOW BINARY LOGS": (), "SHOW MASTER STATUS": (), "SHOW PINS": (),
    "SHOW SEQUENCES": ("Open_Gaps", "Expired_Gaps"), "SHOW GAP FINDINGS": (), "SHOW DAMAGE": (),
    "SHOW GAPS WHERE Id = 1": (), "SHOW GAPS WHERE Id > 1": ("State", "Expires_At", "Note"),
    "SHOW DIFFS": (), "SHOW DIFF 1": (), "SHOW DIFF 1 ROWS": (), "SHOW DIFF 1 LOG": (),
    "SHOW VARIABLES WHERE Variable_name LIKE 'gtid%pos' OR Variable_name IN ('server_uuid', "
    "'gtid_executed', 'gtid_purged', 'gtid_binlog_state', 'binrelay_timeline')": (),
}


def start_on_saved_folder(lab, release, start=True):
    """A relay on a copy of the release's folder. Its primary is away."""
    relay = lab.relay(lab.port(), {**SETTINGS, "metrics.listen": lab.port().address}, start=False)
    with tarfile.open(RELEASES / release / f"{lab.flavour}.tar.xz") as archive:
        archive.extractall(relay.data_dir)
    relay.data_dir.chmod(0o700)
    return relay.start() if start else relay


def without_owner_or_key(member):
    """The filter with which a data folder is added to a tar file."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(".pem") else member


def saved_answers(release, flavour):
    return json.loads((RELEASES / release / f"{flavour}.json").read_text())


def observe_contents(lab, relay):
    """All that the folder holds, as statements and dumps show it."""
    events = lab.dump(relay).request_gtid("").read_all()
    gtids = gtids_of(events)
    return _as_json({
        "listings": {statement: [{column: value for column, value in row.items()
                                  if column not in moving} for row in relay.rows(statement)]
                     for statement, moving in LISTINGS.items()},
        "files": {f"{timeline}/{name}": hashlib.sha256(content).hexdigest()
                  for timeline in (1, 2) for name, content in relay.stored_files(timeline).items()},
        "dump": gtids,
        "places": {gtid: relay.sql("LOCATE GTID %s", gtid)[0][:4] for gtid in gtids[::7]},
    })


def observe_interface(lab, relay):
    """The names that the relay offers. It leaves the folder changed."""
    gtid = gtids_of(lab.dump(relay).request_gtid("").read_all())[-1]
    values = {"gtid": gtid, "time": relay.row("LOCATE GTID %s", gtid)["Time"],
              "nowhere": lab.port().address, "diff_options": DIFF_OPTIONS}

    def outcomes(statements, user):
        return {statement: _outcome(relay.session(user), statement.format(**values))
                for statement in re.split(r"; |\n", statements.strip())}

    with lab.dump(relay, heartbeat=1) as stream:
        stream.request_gtid("", follow=True).next_event()
        metrics = _metrics(relay)
    return _as_json({
        "metrics": metrics,
        "variables": [name for name, _ in relay.sql("SHOW VARIABLES")],
        "status": [name for name, _ in relay.sql("SHOW STATUS")],
        "config": [row[0] for row in relay.sql("SHOW CONFIG")],
        "diff_json": sorted(_keys_in(json.loads(relay.value("SHOW DIFF 1 JSON")))),
        "monitor": outcomes(READING_STATEMENTS, "monitor"),
        "admin": outcomes(READING_STATEMENTS + CHANGING_STATEMENTS.lstrip(), "admin"),
    })


def _outcome(session, statement):
    """The names of the columns, or the error's number."""
    try:
        with session.cursor() as cursor:
            cursor.execute(statement)
            return [column[0] for column in cursor.description or ()]
    except SqlError as error:
        return error.args[0]


def _metrics(relay):
    """Each metric with its type, and each with every label that it has."""
    page = metrics_page(relay)
    labelled = {f"{name} label {label}" for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", page)
                for label in re.findall(r'(\w+)="', labels)}
    return sorted(labelled | set(re.findall(r"(?m)^# TYPE (.*)", page)))


def _keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(_keys_in, value.values()))
    return set().union(*map(_keys_in, value)) if isinstance(value, list) else set()


def _as_json(value):
    return json.loads(json.dumps(value, default=str))
