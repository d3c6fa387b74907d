"""The largest log that is read. Channels are limited by `motefuse.site.schema.MAX_CHANNELS`."""

MAX_BYTES = 4 << 30  # once unpacked
MAX_ROWS = 50_000_000
MAX_CELLS = 1_000_000_000  # rows, or ticks, times channels
MAX_YEARS = 20
