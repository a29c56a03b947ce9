"""With thousands of files stored, no start, lookup, purge or stop does something for each."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SqlError, binrelay, gtids_of, wait_until
from support.failover_steps import switch_over
from support.many_files import gtid_in, name_of, relay_with_files, time_of
from support.traced import restart_traced, restart_untraced

pytestmark = pytest.mark.only("mariadb")

FILES = 1500


@pytest.fixture
def crowded(lab, flavour):
    return relay_with_files(lab, FILES)


def opened_binlogs(trace):
    return set(re.findall(r'/(bin\.\d+)"', trace.read_text()))


def test_a_start_and_the_lookups_open_only_the_files_that_they_need(lab, crowded):
    listing = crowded.sql("SHOW BINARY LOGS")
    trace = restart_traced(crowded, "open,openat")
    assert crowded.sql("SHOW BINARY LOGS") == listing
    assert opened_binlogs(trace) == {name_of(FILES)}

    numbers = 1, 64, 65, 777, FILES - 1, FILES
    for number in numbers:
        assert crowded.row("LOCATE GTID %s", gtid_in(number))["File"] == name_of(number)
        assert crowded.row("LOCATE TIME %s", time_of(number))["File"] == name_of(number)
    assert crowded.rows("LOCATE GTID '0-2-5'") == []
    assert opened_binlogs(trace) == set(map(name_of, numbers))

    crowded.sql("CREATE PIN 'p' AT %s FOR '1h'", gtid_in(777))
    pin = crowded.row("SHOW PINS")
    assert pin["First_File"] == name_of(777)
    assert pin["Bytes_Held"] == sum(row[1] for row in listing[776:])
    assert len(gtids_of(lab.dump(crowded).request_gtid(gtid_in(FILES - 2)))) == 7


def test_a_large_purge_takes_few_syncs_and_an_earlier_time_is_then_refused(crowded):
    trace = restart_traced(crowded, "fsync,fdatasync")
    kept = FILES - 9
    crowded.sql("PURGE BINARY LOGS TO %s", name_of(kept))
    assert len(crowded.stored_files()) == 10
    assert trace.read_text().count("sync(") < FILES / 10
    status = crowded.row("SHOW INDEX STATUS")
    assert status["Log_Bytes"] == sum(map(len, crowded.stored_files().values()))

    with pytest.raises(SqlError, match=f"before the oldest .* {name_of(kept)}.* {time_of(kept)}"):
        crowded.sql("LOCATE TIME %s", time_of(kept - 1))
    assert crowded.row("LOCATE TIME %s", time_of(kept))["File"] == name_of(kept)
    assert restart_untraced(crowded).rows("SHOW DAMAGE") == []


def test_a_slow_purge_delays_neither_a_switch_nor_a_stop(lab, primary, relay):
    for _ in range(150):
        primary.rotate()
    primary.write(1)
    replica = lab.replica(relay.wait_caught_up(primary))
    replica.wait_caught_up(primary)
    names = relay.binlog_names()
    restart_traced(relay, "unlink,unlinkat", "delay_enter=1s")
    replica.sql("STOP REPLICA; START REPLICA")

    wait_until(lambda: names[-1] in relay.row("SHOW STREAMS").values(), "the replica's stream")
    with ThreadPoolExecutor() as threads, relay.connect() as session:
        purging = threads.submit(session.sql, "PURGE BINARY LOGS TO %s", names[-2])
        wait_until(lambda: relay.binlog_names() == names[-2:], "the purge to begin")
        switch_over(relay, primary, replica)
        restart_untraced(relay)
        with pytest.raises(SqlError):
            purging.result()

    left = list(relay.stored_files(1))
    assert 2 < len(left) < len(names) and left == names[-len(left):]
    assert relay.rows("SHOW DAMAGE") == []
    binrelay("verify", relay.data_dir, check=True)
