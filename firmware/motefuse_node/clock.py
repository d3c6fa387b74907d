"""What the node needs of time. MicroPython's `time` module is such a clock."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Clock(Protocol):
        """Milliseconds that wrap, so only differences of less than six days mean anything."""

        def ticks_ms(self) -> int: ...
        def ticks_diff(self, later: int, earlier: int) -> int: ...
        def sleep_ms(self, duration: int) -> None: ...
