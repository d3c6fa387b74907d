"""The head's one source of time. A test passes in a virtual clock."""

import time
from typing import Protocol


class Clock(Protocol):
    def monotonic(self) -> float:
        """Seconds that never jump. Every age and deadline is measured with these."""

    def time(self) -> float:
        """Seconds since 1970, which can jump. They are for times that are shown or stored."""

    def sleep(self, seconds: float, /) -> None: ...


SYSTEM_CLOCK: Clock = time
