"""Telling a node's newest report from one that was overtaken on the way."""

from motefuse_node.frame import COUNTER_MASK

_WINDOW = 64  # a report that is further behind than this is from a new boot that drew the same number


class ReportOrder:
    """For the nodes of one cluster."""

    def __init__(self) -> None:
        self.lost = 0  # reports that never came
        self._latest: dict[str, tuple[int, int, int]] = {}  # by node: boot, sequence, and the boot before

    def admit(self, node: str, boot: int, sequence: int) -> None:
        """Raises ValueError for an old report. The newest one may come twice, because that does no harm."""
        last_boot, last_sequence, former_boot = self._latest.get(node, (boot, sequence, -1))
        if boot == last_boot:
            ahead = (sequence - last_sequence) & COUNTER_MASK
            if ahead > COUNTER_MASK - _WINDOW:
                raise ValueError("a newer report has come already")
            if 1 < ahead <= COUNTER_MASK // 2:
                self.lost += ahead - 1
        elif boot == former_boot and sequence:
            raise ValueError("a report is from before its node restarted")
        else:
            former_boot = last_boot
        self._latest[node] = (boot, sequence, former_boot)
