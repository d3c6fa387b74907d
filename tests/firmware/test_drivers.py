"""Drivers on MicroPython, through fake buses, against the datasheets' worked values."""

import json
import struct

import msgspec
import pytest

from motefuse.site import sensors as wiring

I2C = {"sda": 21, "scl": 22}


@pytest.fixture
def readings(micropython):
    def read(setup, *sensors, between=("",)):
        """A round of readings after each step of `between`. A failed read is None."""
        wirings = {str(n): msgspec.to_builtins(sensor) for n, sensor in enumerate(sensors)}
        rounds = "".join(
            f"{step}\nprint(json.dumps([read(sensors, str(n)) for n in range({len(sensors)})]))\n"
            for step in between
        )
        source = (
            "import json, time, machine, onewire, dht\nfrom motefuse_node import drivers\n"
            f"from motefuse_node.node import read\n{setup}\nsensors = "
            f"drivers.sensors({wirings!r})\n{rounds}"
        )
        lines = micropython(source).replace("nan", "null").splitlines()
        return [reading for line in lines for reading in json.loads(line)]

    return read


@pytest.mark.parametrize("pico", ["", "1"])
def test_an_adc_averages_and_follows_its_calibration_past_the_ends(readings, micropython_environment, pico):
    micropython_environment["FAKE_PICO"] = pico
    probe = wiring.Adc(pin=34, calibration=((2.0, 4.0), (1.5, 7.0), (1.0, 9.0)))
    noisy = "noise = iter([1.65, 1.85] * 99); machine.volts[34] = lambda: next(noise)"
    steps = [noisy, "machine.volts[34] = 0.5", "machine.volts[34] = 2.5"]
    assert readings("", probe, wiring.Adc(pin=34), between=steps) == pytest.approx(
        [5.5, 1.75, 11, 0.5, 1, 2.5], abs=1e-3
    )


def test_a_digital_input_has_its_pull_and_can_be_inverted(readings):
    pins = (
        wiring.Digital(pin=4, pull="up"),
        wiring.Digital(pin=4, pull="up", invert=True),
        wiring.Digital(pin=5),
    )
    assert readings("", *pins, between=["", "machine.levels.update({4: 0, 5: 1})"]) == [1, 0, 0, 0, 1, 1]


def edges(*levels):
    return "; ".join(f"machine.levels[4] = {level}; machine.handlers[4]()" for level in levels)


def test_a_digital_input_keeps_a_change_that_is_over_before_the_tick(readings):
    steps = ["", edges(1, 0), "", edges(1, 0, 1), "", edges(0, 1), "", edges(0)]
    assert readings("", wiring.Digital(pin=4), between=steps) == [0, 1, 0, 1, 1, 0, 1, 0]


def test_a_digital_input_that_is_back_past_its_limit_never_reads_as_inside(readings):
    door = msgspec.to_builtins(wiring.Digital(pin=4)) | {"alarm_state": 1}
    assert readings("", door, between=["", edges(1), edges(0, 1), edges(0)]) == [0, 1, 1, 0]


def test_pulses_are_unknown_until_a_tick_has_passed_then_counted_once_and_bounces_are_not(readings):
    meters = wiring.Pulse(pin=4, scale=0.5), wiring.Pulse(pin=5, debounce_ms=60_000)
    pulses = "for _ in range(7): machine.handlers[4](); machine.handlers[5]()"
    assert readings("", *meters, between=["", pulses, ""]) == [None, None, 3.5, 1, 0, 0]


def scratchpad(sixteenths, byte_6=0x10):
    body = struct.pack("<H", sixteenths) + bytes([0x4B, 0x46, 0x7F, 0xFF, byte_6, 0x10])
    return f"onewire.scratchpad = {body!r} + bytes([onewire.crc8({body!r})])"


def test_a_ds18b20_gives_the_datasheets_table(readings):
    steps = [scratchpad(word) for word in (0x07D0, 0x0550, 0x0191, 0xFFF8, 0xFE6F)]
    assert readings("", wiring.Ds18b20(pin=4), between=steps) == [125, 85, 25.0625, -0.5, -25.0625]


def test_a_ds18b20_that_is_absent_shorted_garbled_or_just_powered_is_unknown(readings):
    steps = [
        "",
        "onewire.scratchpad = bytes(9)",
        "onewire.scratchpad = b'\\xff' * 9",
        scratchpad(0x0550, 0x0C),
        scratchpad(0x00A2),
    ]
    assert readings("", wiring.Ds18b20(pin=4, rom="28ff641e8016043c"), between=steps) == [None] * 4 + [10.125]


def test_a_dht22_is_asked_once_for_both_and_its_plain_exception_spares_other_channels(readings):
    sensors = [wiring.Dht22(pin=4, quantity=each) for each in ("temperature", "humidity")] + [
        wiring.Digital(pin=5)
    ]
    steps = ["", "dht.measurements += [(35.1, 65.2), (0, 0)]"]
    assert readings("", *sensors, between=steps) == [None, None, 0, 35.1, 65.2, 0]


@pytest.mark.parametrize(
    ("kind", "command", "humidity"), [(wiring.Sht3x, b"\x24\x00", 74.584), (wiring.Sht4x, b"\xfd", 87.231)]
)
def test_an_sht_checks_its_checksums(readings, kind, command, humidity):
    sensors = [kind(**I2C, quantity=each) for each in ("temperature", "humidity")]
    steps = [
        f"machine.i2c_devices[0x44] = {{{command!r}: bytes.fromhex('beef92beef{crc}')}}"
        for crc in ("92", "93")
    ]
    found = readings("", *sensors, between=steps)
    assert found[:2] == pytest.approx([85.523, humidity], abs=1e-3)
    assert found[2:] == [None, None]


def test_a_failed_read_does_not_leave_one_quantity_a_tick_behind_the_other(readings):
    sensors = [wiring.Sht3x(**I2C, quantity=each) for each in ("temperature", "humidity")]
    answer = "machine.i2c_devices[0x44] = {{b'\\x24\\x00': bytes.fromhex('{0}{0}')}}".format
    plugged_in_mid_tick = f"assert read(sensors, '0') is None; {answer('beef92')}; read(sensors, '1')"
    next_tick = f"{plugged_in_mid_tick}; time.sleep(0.3); {answer('000081')}"
    assert readings("", *sensors, between=[next_tick]) == [-45, 0]


def test_an_scd4x_is_unknown_until_it_has_measured_and_then_gives_the_datasheets_example(readings):
    setup = "chip = machine.i2c_devices[0x62] = {b'\\xec\\x05': bytes.fromhex('01f4336667a25eb93c')}"
    waiting, ready = (f"chip[b'\\xe4\\xb8'] = bytes.fromhex('{word}')" for word in ("8000a2", "beef92"))
    sensors = [wiring.Scd4x(**I2C, quantity=each) for each in ("co2", "temperature", "humidity")]
    found = readings(
        setup, *sensors, between=[waiting, ready, waiting + "; assert b'\\x21\\xb1' in chip['heard']"]
    )
    assert found[:3] == [None] * 3
    assert found[3:] == pytest.approx([500, 25, 37] * 2, abs=0.01)


def integer_humidity(raw, fine, h1, h2, h3, h4, h5, h6):
    """Bosch gives no worked value for humidity, but it does give this second formula."""
    v = fine - 76800
    v = ((raw << 14) - (h4 << 20) - h5 * v + 16384 >> 15) * (
        (((v * h6 >> 10) * ((v * h3 >> 11) + 32768) >> 10) + 2097152) * h2 + 8192 >> 14
    )
    return (v - (((v >> 15) ** 2 >> 7) * h1 >> 4) >> 12) / 1024


def test_a_bme280_gives_boschs_worked_example(readings):
    trim = struct.pack(
        "<HhhHhhhhhhhhBB", 27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000, 0, 75
    )
    data = (415148 << 4).to_bytes(3) + (519888 << 4).to_bytes(3) + (30000).to_bytes(2)
    chip = {0xD0: b"\x60", 0x88: trim, 0xE1: bytes([106, 1, 2, 0x13, 0x29, 0x03, 30]), 0xF7: data}
    sensors = [wiring.Bme280(**I2C, quantity=each) for each in ("temperature", "pressure", "humidity")]
    expected = [25.08, 1006.5327, integer_humidity(30000, 128422, 75, 362, 2, 0x139, 0x32, 30)]
    assert readings(f"machine.i2c_devices[0x76] = {chip!r}", *sensors) == pytest.approx(expected, abs=0.01)
