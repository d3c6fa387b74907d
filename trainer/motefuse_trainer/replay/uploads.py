"""Counting the uploads of the nodes' flight recorders, which depend on the head's decisions."""

from functools import reduce

import numpy as np

from motefuse.arrays import Codes, Flags, Ints, Longs
from motefuse.codes import ALARM, OFF
from motefuse.jit import kernel
from motefuse.site.schema import Site
from motefuse_node.recorder import COLLECTING_ROWS, is_due
from motefuse_trainer.windows import trailing_max


def wanted_ticks(site: Site, decisions: Codes) -> Flags:
    """Flag the ticks in which the nodes know that the head wants every reading."""
    if not (after_ticks := site.after_alarm_ticks()):
        return np.zeros(len(decisions), np.bool_)
    return np.append(False, trailing_max(decisions == ALARM, after_ticks + 1)[:-1])


def count_uploads(site: Site, counts: Ints, decisions: Codes, messages: Ints) -> Longs:
    """Add the uploads to each tick's `messages`, and return each node's total."""
    by_node = site.node_channels()
    totals = np.zeros(len(by_node), np.int64)
    if site.after_alarm_ticks():
        wanted, own_nodes = wanted_ticks(site, decisions), site.own_nodes()
        for place, (node, channels) in enumerate(by_node.items()):
            if node in own_nodes and not site.node_link(node):  # LoRaWAN carries no uploads
                ring_rows = site.node_recorder_ticks(node) or COLLECTING_ROWS
                running = reduce(np.logical_or, (counts[channel] > OFF for channel in channels))
                totals[place] = _upload(running, wanted, ring_rows, site.node_upload_ticks(node), messages)
    return totals


@kernel
def _upload(running: Flags, wanted: Flags, ring_rows: int, every_ticks: int, messages: Ints) -> int:
    rows = quiet_ticks = total = 0
    asked = False
    for tick in range(len(running)):
        asked |= tick > 0 and wanted[tick] != wanted[tick - 1]
        if running[tick]:
            rows, quiet_ticks = rows + 1, quiet_ticks + 1
            if asked or is_due(rows, ring_rows, every_ticks, quiet_ticks, wanted[tick]):
                rows, quiet_ticks, asked = 0, 0, False
                messages[tick] += 1
                total += 1
    return total
