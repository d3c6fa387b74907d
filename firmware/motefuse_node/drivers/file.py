"""The user's own `read()`, in a file that `flash` has copied to the board."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.drivers import Measure, Wiring


def device(wiring: "Wiring") -> "Measure":
    read = __import__(wiring["module"]).read

    def measure() -> "float | dict[str, float]":
        found: float | dict[str, float] = read()
        return dict(found) if isinstance(found, dict) else found  # a copy, as readings are taken out of it

    return measure
