"""What the node needs of time. MicroPython's `time` module is such a clock."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Clock(Protocol):
        """Its milliseconds wrap, so a difference is right only if it is under six days."""

        def ticks_ms(self) -> int: ...
        def ticks_diff(self, later: int, earlier: int) -> int: ...
        def sleep_ms(self, duration: int) -> None: ...
