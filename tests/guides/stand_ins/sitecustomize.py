"""Python runs this at its start. It stands in for the machine's network interfaces and USB ports."""

import os
import socket
from types import SimpleNamespace

import psutil
from serial.tools import list_ports

from motefuse.lorawan import link_settings

_address = SimpleNamespace(family=socket.AF_INET, address=os.environ["FAKE_ADDRESS"], netmask="255.0.0.0")
psutil.net_if_addrs = lambda: {"wlan0": [_address]}
psutil.net_if_stats = lambda: {"wlan0": SimpleNamespace(isup=True)}
list_ports.comports = lambda: [SimpleNamespace(device=os.environ["FAKE_USB_PORT"], vid=0x2E8A)]
# Slots allow for The Things Stack's late receive windows. These are ChirpStack's, which halves a test's time.
link_settings._WINDOWS_SECONDS = 2.5
