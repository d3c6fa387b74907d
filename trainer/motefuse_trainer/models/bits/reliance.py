"""How much a one-bit network relies on each channel for a `clear`."""

import numpy as np

from motefuse.alarm_policy import ESSENTIAL
from motefuse.arrays import Floats
from motefuse.site.schema import Site


def reliance(site: Site, influences: Floats, margin: float) -> list[int]:
    """Return how much a `clear` decision depends on each channel.

    The decision becomes unknown once the missing channels could have raised an alarm by themselves, or the
    remaining ones no longer can. `influences` is how far each channel's bit moves the score, and `margin` is
    how far the score must move to alarm. A channel with a hard limit is always essential.
    """
    tolerated = max(1e-9, min(margin, influences.sum() - margin + 1e-9))
    shares = np.minimum(1, influences / tolerated)
    return [
        ESSENTIAL if channel.has_limits else int(np.ceil(share * ESSENTIAL))
        for channel, share in zip(site.channels.values(), shares, strict=True)
    ]
