"""The fake LoRaWAN modem on the emulated board's UART."""

from modem.bench import KEY
from motefuse_deploy.rehearsal.fake_modem import FakeModem


class WiredModem:
    """`reply(port, payload)` may give a downlink for an uplink, as a port and a payload.

    The board does not wait for a test. So the modem runs ahead to the end of each command's events, and what
    it will say is handed to the emulator with its time.
    """

    def __init__(self, board, reply=lambda port, payload: None):
        self.uplinks, self.silent_commands = [], 0
        self._board, self._reply, self._now_ms = board, reply, 0
        self.fake = FakeModem(self, lambda dev_eui, join_eui, app_key: app_key == KEY, self._take_uplink)
        board.on_event = self._take_event

    def ticks_ms(self):
        return self._now_ms

    def ticks_diff(self, later, earlier):
        return later - earlier

    def _take_uplink(self, port, payload, data_rate, airtime_ms):
        self.uplinks.append((self._now_ms / 1000, port, payload))
        if downlink := self._reply(port, payload):
            assert self.fake.downlink(*downlink)

    def _take_event(self, event):
        if event["kind"] != "uart":
            return
        if self.silent_commands:
            self.silent_commands -= 1
            self._board.send_uart(b"")
            return
        self._now_ms = max(self._now_ms, round(1000 * event["time"]))
        self.fake.write(bytes.fromhex(event["hex"]))
        said = [(self.fake.read(1000) or b"", None)]
        while (wait_ms := self.fake.next_event_ms()) is not None:
            self._now_ms += wait_ms
            if content := self.fake.read(1000):
                said.append((content, self._now_ms / 1000))
        for content, at in reversed(said):  # the answer lets the board hurry again, so it goes last
            self._board.send_uart(content, at)
