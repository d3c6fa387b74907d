"""The distribution of each channel's deviations, estimated from the peak of each block of ticks."""

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse_trainer.windows import trailing_max

_BLOCK_TICKS = 100  # longer than most excursions, so that each gives one peak
_LEAST_BLOCKS = 64
_TAIL_PEAKS = 12
_BULK = (0.06, 0.4)  # shares of the blocks, from the top: below any events, and above the noise floor


class Peaks:
    def __init__(self, sizes: Ints, usable: Flags) -> None:
        """`sizes` is `[channels, ticks]`."""
        self._ticks = len(usable)
        self._block_ticks = int(np.clip(usable.sum() // _LEAST_BLOCKS, 1, _BLOCK_TICKS))
        starts = np.arange(0, self._ticks, self._block_ticks)
        self._used = np.logical_or.reduceat(usable, starts)
        self._peaks = np.array([np.maximum.reduceat(size * usable, starts) for size in sizes])[:, self._used]
        # Sizes are whole counts, and a size of n stands for anything up to n + 1/2.
        self._ranked = -np.sort(-self._peaks, axis=1) + 0.5

    @property
    def blocks(self) -> int:
        return int(self._ranked.shape[1])

    def threshold(self, expected: float) -> Floats:
        """Return each channel's threshold that `expected` blocks would exceed, with an exponential tail."""
        rank = min(_TAIL_PEAKS, self.blocks - 1)
        if expected >= rank:
            return np.asarray(self._ranked[:, min(int(expected), self.blocks - 1)])
        base = self._ranked[:, rank]
        excess = np.maximum(self._ranked[:, :rank].mean(axis=1) - base, 0.3) if rank else base
        return np.asarray(base + excess * np.log(max(rank, 1) / expected))

    def outliers(self) -> Flags:
        """Flag the ticks in and next to blocks whose peak is too large even for a power-law tail."""
        upper, lower = (max(1, round(share * self.blocks)) for share in _BULK)
        marked = np.zeros(len(self._used), np.bool_)
        if upper < lower:
            high, low = self._ranked[:, upper], self._ranked[:, lower]
            power = np.log(np.maximum(high, low + 1) / low) / np.log(lower / upper)
            marked[self._used] = (self._peaks > (high * (2 * upper) ** power)[:, None]).any(axis=0)
        beside = trailing_max(np.append(marked, False), 3)[1:]
        return np.repeat(beside, self._block_ticks)[: self._ticks]
