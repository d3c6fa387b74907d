"""The time that rules take to reach a LoRaWAN node, in words."""

from motefuse.head.requests import Downlinks


def about(downlinks: Downlinks, pieces: int) -> str:
    minutes = pieces * downlinks.piece_seconds / 60
    if minutes < 90:
        return f"about {max(2, round(minutes))} minutes"
    return f"about {minutes / 60:.0f} hours" if minutes < 48 * 60 else f"about {minutes / (24 * 60):.1f} days"
