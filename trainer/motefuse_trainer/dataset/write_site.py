"""Writing a site file for a person to edit."""

import msgspec
import tomli_w

from motefuse.site.schema import Site

_GUIDE = """\
# A motefuse site. Only the channels listed here are used.
# Channels with the same `node` are read by one board, and share its messages.
# A channel can also have, in its own unit:
#   valid_min, valid_max        a reading outside these is a failed read
#   alarm_below, alarm_above    hard limits, which raise an alarm whatever the model says
#   hysteresis                  how far inside a limit a reading must come to end its alarm
#   alarm_after_seconds         how long it must stay past a limit to raise one (in seconds)
# For `retrain` to have new readings from your nodes, set recorder_ticks = 240 beside the period.

"""


def site_toml(site: Site) -> str:
    timing = {key: getattr(site, key) for key in ("period_seconds", "heartbeat_ticks", "grace_ticks")}
    return _GUIDE + tomli_w.dumps(timing | msgspec.to_builtins(site))
