"""What the driver must do with each fault of a modem. Each story takes a function that makes a `Bench`."""

from modem.bench import HOUR, KEY


def joined(new_bench, **settings):
    bench = new_bench(**settings)
    bench.become_ready()
    return bench


def a_new_modem_is_set_up_joins_sends_and_receives(new_bench):
    bench = joined(new_bench)
    assert bench.heard == ["joined"] and bench.problems == {None}
    assert [bench.fake.settings[name] for name in ("ADR", "CFM", "DCS", "LPM")] == ["0", "0", "1", "1"]
    bench.replies.append((3, bytes(range(115)), -101))
    assert bench.send() == [(3, bytes(range(115)), -101), True]
    assert bench.send(b"\0") == [True] and bench.modem.ready and not bench.modem.busy
    assert bench.sent == [(2, b"hello", 3), (2, b"\0", 3)] and not bench.fake.violations


def a_downlink_that_trails_the_uplinks_end_comes_before_the_board_may_sleep(new_bench):
    bench = joined(new_bench)
    bench.modem.send(2, b"a")
    bench.run(10, lambda: bench.fake.next_event_ms() is None and bench.sent, 10)
    bench.run(0.1, timeout_ms=10)
    assert bench.modem.busy
    bench.stray = b"+EVT:RX_1:-70:8:UNICAST:2:01ab\r\n"
    bench.settle()
    assert bench.heard[1:] == [(2, b"\x01\xab", -70), True]


def a_session_and_the_settings_outlast_the_boards_sleep_and_restart(new_bench):
    bench = joined(new_bench)
    writes = bench.fake.flash_writes
    for from_deep_sleep in (False, True, False):
        bench.heard.clear()
        bench.boot(from_deep_sleep)
        assert bench.modem.busy
        bench.become_ready(0.2)
        assert bench.heard == [] and bench.send() == [True]
    assert (bench.fake.joins, bench.fake.flash_writes) == (1, writes)


def a_new_key_ends_the_old_session_and_a_wrong_one_is_named(new_bench):
    bench = joined(new_bench)
    bench.send()
    bench.settings["app_key"], bench.fake.echo = KEY[:-1] + "0", True
    bench.boot()
    bench.settle()
    assert not bench.modem.ready and "AppKey" in bench.modem.problem and "gateway" in bench.modem.problem


def a_new_data_rate_needs_no_join(new_bench):
    bench = joined(new_bench)
    bench.settings["data_rate"] = 5
    bench.boot()
    bench.become_ready()
    bench.send()
    assert bench.sent == [(2, b"hello", 5)] and bench.fake.joins == 1


def rejoin_makes_a_new_session_after_the_uplink_that_is_under_way(new_bench):
    bench = joined(new_bench)
    bench.modem.send(2, b"a")
    bench.modem.rejoin()
    bench.become_ready()
    assert bench.heard == ["joined", True, "joined"] and bench.fake.joins == 2 and not bench.fake.violations


def an_absent_modem_is_named_lets_the_board_sleep_and_is_found_later(new_bench):
    bench = new_bench()
    bench.fake.wired, bench.stray = False, bytes(50)
    bench.settle()
    assert bench.now_ms <= 4100 and "tx goes to its RX" in bench.modem.problem
    bench.run(HOUR, timeout_ms=60_000)
    bench.fake.wired = True
    bench.become_ready(320)


def a_modem_that_falls_silent_keeps_its_session(new_bench):
    bench = joined(new_bench)
    bench.fake.wired = False
    assert bench.send() == [False] and "does not answer" in bench.modem.problem
    bench.fake.wired = True
    bench.become_ready()
    bench.modem.send(2, b"a")
    bench.run(1)
    bench.fake.wired = False
    bench.run(26)
    assert bench.heard == [False, True] and not bench.modem.ready
    bench.fake.wired = True
    bench.become_ready()
    assert bench.send() == [True] and bench.fake.joins == 1


def a_modem_at_another_speed_is_named(new_bench):
    bench = new_bench()
    bench.noise = lambda content: bytes([byte | 0x80 for byte in content]) * 50
    bench.settle()
    assert "115200" in bench.modem.problem and bench.fake.flash_writes == 0
    bench.noise = lambda content: content
    bench.become_ready()


def one_misread_setting_costs_no_write_and_no_join(new_bench):
    bench = joined(new_bench)
    writes, spoiled = bench.fake.flash_writes, [b"2B7F"]
    bench.noise = lambda text: text.replace(b"2B7E", spoiled.pop()) if b"2B7E" in text and spoiled else text
    bench.boot()
    bench.become_ready()
    assert not spoiled and (bench.fake.joins, bench.fake.flash_writes) == (1, writes)


def a_modem_that_restarts_joins_again_whether_or_not_the_board_heard_it(new_bench):
    bench = joined(new_bench)
    bench.send()
    bench.fake.restart()
    bench.run(1)
    assert not bench.modem.ready and "power supply" in bench.modem.problem
    bench.become_ready()
    assert bench.send() == [True]
    bench.fake.restart()
    bench.now_ms += 1000
    bench.fake.read(1000)
    assert bench.send() == [False]
    bench.settle()
    assert bench.heard == [False, "joined"] and bench.send() == [True] and bench.fake.joins == 3


def a_modem_that_was_used_for_something_else_is_put_right(new_bench):
    bench = new_bench()
    bench.fake.settings.update(NWM="0", BAND="5", NJM="0", CLASS="C", CFM="1", DCS="0", LINKCHECK="2")
    bench.fake.echo = True
    bench.become_ready()
    assert bench.send() == [True] and bench.fake.settings == joined(new_bench).fake.settings


def half_a_command_from_before_a_crash_is_not_carried_out(new_bench):
    bench = joined(new_bench)
    for half in (b"A", b"AT+SEND=2:0102", b"AT+APPKEY=00", b"AT+NWM=", b"\xff" * 2000):
        bench.fake.write(half)
        bench.boot()
        bench.stray = b"+EVT:RX_1:-70:8:UNICAST:2:01"
        bench.become_ready(1)
    assert bench.sent == [] and bench.heard == ["joined"]


def a_command_that_a_waking_modem_misread_is_given_again(new_bench):
    bench = joined(new_bench)
    bench.fake.misreads_waking = 2
    assert bench.send() == [True] and len(bench.sent) == 1 and bench.problems == {None}


def firmware_with_no_low_power_mode_will_do(new_bench):
    bench = new_bench()
    del bench.fake.settings["LPM"]
    bench.become_ready()


def firmware_that_lacks_a_needed_command_is_named(new_bench):
    bench = new_bench()
    del bench.fake.settings["DCS"]
    bench.settle()
    assert "refused AT+DCS" in bench.modem.problem and bench.fake.joins == 0


def a_modem_that_stays_busy_is_restarted(new_bench):
    bench = joined(new_bench)
    bench.send()
    bench.fake.stuck = True
    assert bench.send() == [False] and bench.had_problem("stayed busy")
    bench.become_ready()
    assert bench.send() == [True]


def the_modems_own_empty_uplink_delays_the_next_and_its_downlink_is_taken(new_bench):
    bench = joined(new_bench)
    bench.replies += [(2, b"a", -90, True), (2, b"b", -91)]
    assert bench.send() == [(2, b"a", -90), True]
    assert bench.send(b"next") == [(2, b"b", -91), True]
    assert bench.sent == [(2, b"hello", 3), (1, b"", 3), (2, b"next", 3)]


def an_uplink_that_is_too_long_fails_alone(new_bench):
    bench = joined(new_bench)
    assert bench.send(bytes(116)) == [False] and bench.had_problem("too long")
    bench.become_ready()
    assert bench.send(bytes(115)) == [True] and bench.fake.violations == {"size": 1}


def the_duty_cycle_is_waited_out(new_bench):
    bench = joined(new_bench, data_rate=0, join_airtime_ms=1483)
    outcomes = [bench.send(bytes(51)) for _ in range(7)]
    assert outcomes == [[True]] * 6 + [[False]]
    assert "airtime" in bench.modem.problem and not bench.modem.busy and not bench.modem.ready
    bench.become_ready(300)
    assert bench.send(bytes(51)) == [True] and bench.fake.violations == {"duty_cycle": 1}


def joins_back_off_within_the_rules_and_succeed_when_a_gateway_comes(new_bench):
    for data_rate, airtime_ms in ((3, 206), (0, 1483)):
        bench = new_bench(data_rate=data_rate, join_airtime_ms=airtime_ms)
        bench.has_gateway = False
        bench.run(72 * HOUR, timeout_ms=600_000)
        first_day = [at for at in bench.join_seconds if at < 24 * HOUR]
        assert len(first_day) * airtime_ms < 30_000 and not bench.fake.violations
        assert bench.join_seconds[1] <= 0.15 * airtime_ms + 1
        bench.has_gateway = True
        bench.become_ready(18 * airtime_ms + 10)


def joins_back_off_through_deep_sleeps_with_no_writes_to_the_modem(new_bench):
    bench = new_bench(region="US915", sub_band=2, data_rate=2, join_airtime_ms=371)
    bench.has_gateway = False
    bench.settle()
    writes = bench.fake.flash_writes
    for wake in range(1, 6 * 12):
        bench.now_ms = wake * 300_000
        bench.boot(from_deep_sleep=True)
        bench.settle()
        assert "gateway" in bench.modem.problem
    assert 9 <= bench.fake.joins <= 12 and bench.fake.flash_writes == writes
    assert bench.fake.settings["MASK"] == "0002"


def joins_stay_within_fair_use_in_a_loop_of_power_cuts(new_bench):
    bench = new_bench()
    while bench.now_ms < 24 * HOUR * 1000:
        joins = bench.fake.joins
        bench.run(0.3 * HOUR, lambda joins=joins: bench.fake.joins > joins, 1000 if joins < 3 else 30_000)
        assert bench.fake.joins > joins, "a restart shortens the longest wait"
        bench.fake.restart()
        bench.now_ms += 3000
        bench.boot()
    assert bench.fake.airtime_ms < 30_000


def a_damaged_record_of_joins_is_ignored(new_bench):
    for content in (b"", b"{", b"7", b"[1]", b'["a", null, 3]'):
        bench = new_bench()
        bench.files["joins"] = content
        bench.become_ready()


STORIES = [name for name in sorted(globals()) if "_" in name.strip("_") and callable(globals()[name])]
