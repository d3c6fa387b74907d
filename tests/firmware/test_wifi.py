import pytest

from motefuse_node.wifi import Wifi


class World:
    """The clock and the Wi-Fi station."""

    def __init__(self):
        self.now, self.joins, self.joined = 0, 0, False
        self.wifi = Wifi(self, {"wifi": "home", "wifi_password": "", "host": "127.0.0.1", "port": 1883}, self)
        self.ticks_ms, self.ticks_diff = lambda: self.now, lambda later, earlier: later - earlier
        self.active, self.disconnect, self.isconnected = lambda on: None, lambda: None, lambda: self.joined

    def connect(self, name, password):
        self.joins += 1


def test_joining_returns_at_once_and_has_a_deadline():
    world = World()
    assert [world.wifi.route(0), world.wifi.route(0), world.joins] == [None, None, 1]
    world.now += 20_000
    with pytest.raises(OSError, match="could not join home"):
        world.wifi.route(0)
    world.joined = True
    assert (world.wifi.route(1)[-1], world.joins) == (("127.0.0.1", 1883), 2)


def test_a_link_that_says_connected_and_passes_nothing_is_joined_again():
    world = World()
    world.joined = True
    joins = [world.wifi.route(failures) and world.joins for failures in (0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3)]
    assert joins == [1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4]
