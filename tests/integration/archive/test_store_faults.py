"""A bucket that is slow, full or lying, and kills in the middle of an upload."""

import random
import threading

import pytest

from harness import SqlError, gtids_of, wait_until
from harness.s3_proxy import s3_error
from support.archived import (BucketArchive, all_gtids, archive_status, exported_gtids, flush,
                              free_local_files, lose_disk, primary_bytes, wait_for_state,
                              write_files, write_noise)

pytestmark = pytest.mark.only("mariadb")


@pytest.fixture
def archive(lab, minio, proxy):
    return lab.own(BucketArchive(minio, proxy, encrypted=True))


def lose_reply(exchange):
    exchange.forward()


def fail_after_success(exchange):
    exchange.forward()
    return s3_error(500, "InternalError")


def cut_reply(exchange):
    status, headers, body = exchange.forward()
    return status, {**headers, "content-length": len(body)}, body[:len(body) // 2]


def put_error_in_200(exchange):
    if exchange.method != "POST":
        return exchange.forward()
    return 200, {}, b"   \n" + s3_error(200, "InternalError")[2]


def break_xml(exchange):
    status, headers, body = exchange.forward()
    return status, headers, body[:-20] if body.startswith(b"<?xml") and status == 200 else body


def change_upload(exchange):
    if exchange.body:
        exchange.body = exchange.body[:-1] + bytes([exchange.body[-1] ^ 1])
    return exchange.forward()


PASSING_FAULTS = [
    lambda exchange: None, lose_reply, fail_after_success, cut_reply, put_error_in_200, break_xml,
    change_upload, lambda exchange: s3_error(503, "SlowDown"),
    lambda exchange: s3_error(400, "RequestTimeout"),
    lambda exchange: s3_error(409, "ConditionalRequestConflict"),
    lambda exchange: (502, {}, b"<html>Bad Gateway</html>"),
]


def with_short_pages(exchange):
    is_listing = "list-type=2" in exchange.target
    exchange.target += "&max-keys=3" * is_listing
    return exchange.forward(is_changed=is_listing)


def random_faults(seed):
    """Any request may fail, but not more than twice in a row, so that repeating it must help."""
    rng, lock, failures = random.Random(seed), threading.Lock(), {}

    def answer(exchange):
        request = str(exchange), exchange.headers.get("range")
        with lock:
            fails = failures.get(request, 0) < 2 and rng.random() < 0.3
            failures[request] = failures.get(request, 0) + 1 if fails else 0
            fault = rng.choice(PASSING_FAULTS) if fails else with_short_pages
        return fault(exchange)
    return answer


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.torture)
                                          for seed in range(3, 40))])
def test_passing_faults_change_nothing(lab, primary, proxy, archive, seed):
    proxy.inject(random_faults(seed))
    relay = lab.relay(primary, archive.settings)
    with lab.load(primary, writers=1) as load:
        write_noise(primary, 600)
        for _ in range(4):
            primary.sql("FLUSH LOCAL BINARY LOGS")
            load.wait_for_commits(50)
    primary.rotate()
    free_local_files(relay.wait_caught_up(primary))
    expected = all_gtids(lab, primary)
    assert all_gtids(lab, relay) == expected
    wait_until(lambda: len(archive.keys("pieces/1/")) == len(archive.keys("pieces/1/bin.000006/")),
               "the pieces of finished files to go")
    assert "error" not in relay.log() and not archive.unfinished_uploads()
    assert archive.keys("binlog/") == [f"binlog/1/{name}.zst.age"
                                       for name in primary.binlog_names()[:-1]]
    lose_disk(relay)
    assert all_gtids(lab, relay.start()) == expected


def test_a_list_of_parts_that_is_damaged_on_its_way_is_sent_again(lab, primary, proxy, archive):
    damaged = []

    def damage_once(exchange):
        if damaged or exchange.method != "POST" or not exchange.body:
            return exchange.forward()
        damaged.append(exchange)
        return change_upload(exchange)

    proxy.inject(damage_once)
    relay = lab.relay(primary, archive.settings)
    write_noise(primary, 600)
    primary.rotate()
    free_local_files(relay.wait_caught_up(primary))
    assert damaged and "error" not in relay.log()


def test_a_hung_store_delays_no_commit_and_no_replica(lab, primary, proxy, archive):
    primary.enable_semi_sync()
    relay = lab.relay(primary, archive.settings | {"primary.semi_sync": True})
    write_files(primary, 2)
    free_local_files(relay.wait_caught_up(primary))
    local_from = primary.gtid_position()

    proxy.inject(lambda exchange: exchange.hang())
    waiting = [lab.dump(relay).request_gtid("") for _ in range(12)]  # more than it has threads
    acknowledged = int(primary.status("Rpl_semi_sync_master_yes_tx"))
    write_files(primary, 2)
    assert int(primary.status("Rpl_semi_sync_master_yes_tx")) == acknowledged + 6
    assert len(gtids_of(lab.dump(relay).request_gtid(local_from))) == 6
    assert archive_status(relay)["Seconds_Behind"] > 0

    proxy.inject()
    assert {len(gtids_of(dump)) for dump in waiting} == {14}
    proxy.inject(lambda exchange: exchange.hang())
    primary.write(1)
    relay.restart_in_place().stop()
    proxy.inject()
    flush(relay.start(), primary)
    assert exported_gtids(lab, archive) == all_gtids(lab, primary)


def test_a_full_store_is_named_and_nothing_is_freed(lab, primary, proxy, archive):
    relay = lab.relay(primary, archive.settings | {"retention.max_size": 1})
    flush(relay, primary)
    proxy.inject(lambda exchange: s3_error(507, "XMinioStorageFull") if exchange.body
                 else exchange.forward())
    write_files(primary, 2)
    assert "the store is full" in wait_for_state(relay, "failing")
    relay.wait_for_log("held by the archive")
    relay.assert_mirrors(primary)
    proxy.inject()
    wait_until(lambda: len(relay.stored_files()) == 1, "the files to be freed")


def test_a_store_that_only_claims_to_have_stored_a_file_gets_it_again(lab, primary, proxy, archive):
    def swallow(exchange):
        is_file = exchange.method == "PUT" and "/binlog/" in exchange.target
        return (200, {"etag": '"0"'}, b"") if is_file else exchange.forward()

    proxy.inject(swallow)
    relay = lab.relay(primary, archive.settings | {"retention.max_size": 1})
    write_files(primary, 1)
    assert "bin.000001.zst.age is unusable: it is missing" in wait_for_state(relay, "failing")
    assert "bin.000001" in relay.stored_files()
    proxy.inject()
    flush(relay, primary)
    assert archive.unpack_whole("bin.000001") == primary_bytes(primary, "bin.000001")


def change_download(exchange):
    status, headers, body = exchange.forward()
    return status, headers, body[:-1] + bytes([body[-1] ^ 1])


def shift_range(exchange):
    exchange.headers["range"] = "bytes=1-" + exchange.headers["range"].partition("-")[2]
    return exchange.forward(is_changed=True)


@pytest.mark.parametrize("lie, cause", [(change_download, "is unusable"),
                                        (shift_range, "another range than it was asked for")])
def test_a_lie_is_never_served_and_is_no_damage(lab, primary, proxy, archive, lie, cause):
    relay = lab.relay(primary, archive.settings)
    write_files(primary, 1)
    free_local_files(relay.wait_caught_up(primary))
    proxy.inject(lambda exchange: lie(exchange) if "/binlog/" in exchange.target
                 else exchange.forward())
    dump = lab.dump(relay).request_gtid("")
    with pytest.raises(SqlError, match=cause):
        while True:
            assert not dump.next_event().gtid
    assert not relay.sql("SHOW DAMAGE")
    proxy.inject()
    assert all_gtids(lab, relay) == all_gtids(lab, primary)


@pytest.mark.parametrize("what", ["binlog", "pieces"])
@pytest.mark.parametrize("loses_disk", [False, True])
def test_a_kill_leaves_no_unfinished_upload(lab, primary, proxy, archive, what, loses_disk):
    relay = lab.relay(primary, archive.settings)
    flush(relay, primary)
    relay.stop()
    write_noise(primary, 600)
    if what == "binlog":
        primary.rotate()
    relay.configure({"archive": None})
    relay.start().wait_caught_up(primary).configure(archive.settings)

    def is_stuck(request):
        return f"/{what}/" in request and "partNumber=2" in request
    proxy.inject(lambda exchange: exchange.hang() if is_stuck(str(exchange))
                 else exchange.forward())
    relay.restart()
    wait_until(lambda: any(map(is_stuck, proxy.requests)), "the second part")
    lose_disk(relay) if loses_disk else relay.kill()
    assert archive.unfinished_uploads()

    proxy.inject()
    primary.write(1)
    flush(relay.start(), primary)
    wait_until(lambda: not archive.unfinished_uploads(), "the upload to be discarded")
    assert exported_gtids(lab, archive) == all_gtids(lab, primary)
