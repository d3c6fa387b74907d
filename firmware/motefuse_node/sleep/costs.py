"""What an ESP32's two kinds of sleep cost. The node chooses by these, and the report's estimate uses them.

docs/nodes.md gives the source of each figure. A milliamp for a second is a millicoulomb.
"""

AWAKE_MA, LIGHT_SLEEP_MA, DEEP_SLEEP_MA = 67, 0.8, 0.01
STOCK_BOOT_MILLICOULOMBS = 26.5  # from the end of a deep sleep to main.py
# A tick that begins with a boot is awake for this much longer on the emulator, to load the code and state.
LOADING_MS, LOADING_CHANNEL_MS = 380, 17


def loading_ms(channels: int) -> int:
    return LOADING_MS + LOADING_CHANNEL_MS * channels


def deep_sleep_pays(period_ms: int, channels: int) -> bool:
    """Whether a deep sleep saves more in a period than the boot that ends it costs."""
    boot_millicoulombs = STOCK_BOOT_MILLICOULOMBS + AWAKE_MA * loading_ms(channels) / 1000
    return (LIGHT_SLEEP_MA - DEEP_SLEEP_MA) * period_ms / 1000 > boot_millicoulombs
