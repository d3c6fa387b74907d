"""A 1-Wire bus with one DS18B20, or with none if `scratchpad` is None. `hardware.celsius` sets it."""

import machine

scratchpad = None
heard = []


def crc8(content):
    crc = 0
    for byte in content:
        for bit in range(8):
            crc = crc >> 1 ^ (0x8C if (crc ^ byte >> bit) & 1 else 0)
    return crc


class OneWire:
    def __init__(self, pin):
        self.crc8, self.writebyte, self.select_rom = crc8, heard.append, heard.append

    def reset(self):
        global scratchpad
        if celsius := machine._load("celsius", b""):
            body = round(float(celsius) * 16).to_bytes(2, "little") + b"\x4b\x46\x7f\xff\x10\x10"
            scratchpad = body + bytes([crc8(body)])
        return scratchpad is not None

    def readinto(self, buffer):
        buffer[:] = scratchpad
