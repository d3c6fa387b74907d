"""The data that a network is fitted to: recordings laid end to end, as counts and classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.codes import ABSENT
from motefuse.network import Classes
from motefuse.site.schema import Site
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.classes import is_alarm, tick_classes
from motefuse_trainer.dataset.signals import signal_of
from motefuse_trainer.dataset.timeline import lay_end_to_end
from motefuse_trainer.logs.log import UNLABELLED, Log
from motefuse_trainer.windows import event_spans, near

_RECOVERY_EVENTS = 5  # event lengths on each side of an event, which are labelled normal but often are not
_RARE = 0.1
_STRETCH_TICKS = 4096
_FIT_CELLS = 3_000_000


@dataclass(frozen=True, eq=False)
class Dataset:
    site: Site
    classes: Classes
    counts: Ints  # [channels, ticks]
    labels: Ints  # each tick's class, or UNLABELLED
    starts: Longs  # the first tick of each recording; no state is carried across one
    # For each recording, how many ticks of the full log one of its ticks represents.
    recording_weights: Floats
    reviewed: bool = False  # whether an operator has labelled it at a head, alarm by alarm

    @classmethod
    def of(cls, logs: Sequence[Log], site: Site, classes: Classes, horizon_ticks: int = 0) -> "Dataset":
        counts, timelines = lay_end_to_end(logs, site)
        labels = [
            tick_classes(log, timeline, classes, horizon_ticks)
            for log, timeline in zip(logs, timelines, strict=True)
        ]
        starts = np.cumsum([0, *(timeline.ticks for timeline in timelines[:-1])])
        reviewed = any(log.site and log.labels for log in logs)
        return cls(site, classes, counts, np.concatenate(labels), starts, np.ones(len(logs)), reviewed)

    @property
    def ticks(self) -> int:
        return len(self.labels)

    @cached_property
    def recordings(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise([*self.starts.tolist(), self.ticks])]

    def signal(self, channel: int) -> Ints:
        """What a channel's features and guard see. It is valid where it is above FAILED."""
        own = list(self.site.channels.values())[channel]
        return signal_of(own, self.site.period_seconds, self.counts[channel], self.starts)

    @cached_property
    def signals(self) -> Ints:
        """Every channel's signal, `[channels, ticks]`. It is kept, so use it only on a thinned dataset."""
        return np.array([self.signal(channel) for channel in range(len(self.counts))])

    @cached_property
    def partial_channels(self) -> frozenset[int]:
        """The positions of the channels that the site did not have for all of this time."""
        return frozenset(np.flatnonzero(self.counts.min(axis=1) == ABSENT).tolist())

    def fill_absence(self, channel: int, values: Ints | Longs) -> None:
        """Repeat a channel's values from normal time in the ticks when it was absent, in place.

        Events are seldom as frequent after a channel is added as before. Without these stand-ins a model
        would learn that the channel's mere presence speaks for an event, or against one.
        """
        if channel in self.partial_channels:
            absent, valid = self.counts[channel] == ABSENT, self.counts[channel] > FAILED
            usual = self.calm if (valid & self.calm).any() else self.normal
            values[absent] = np.resize(values[valid & usual], np.count_nonzero(absent))

    @cached_property
    def event(self) -> Flags:
        return is_alarm(self.labels, self.classes)

    @cached_property
    def events(self) -> Longs:
        """The start and end of each event, `[events, 2]`. None spans two recordings, or a long outage."""
        labelled = self.labels != UNLABELLED
        return np.concatenate(
            [part.start + event_spans(self.event[part], labelled[part]) for part in self.recordings]
        )

    @cached_property
    def event_ticks(self) -> float:
        """The typical length of an event, as a geometric mean. It is 1 if there are none."""
        return float(np.exp(np.log(np.diff(self.events)).mean())) if len(self.events) else 1.0

    @cached_property
    def normal(self) -> Flags:
        return np.asarray(~self.event & (self.labels != UNLABELLED))

    @cached_property
    def calm(self) -> Flags:
        """Normal ticks that are not close to an event, unless those are too few."""
        recovery = round(_RECOVERY_EVENTS * self.event_ticks)
        close = np.concatenate([near(self.event[part], recovery) for part in self.recordings])
        calm = self.normal & ~close
        return calm if 2 * calm.sum() >= self.normal.sum() else self.normal

    @cached_property
    def weights(self) -> Floats:
        """Each tick's sample weight, which is 0 where it has no label."""
        lengths = np.diff(self.starts, append=self.ticks)
        return np.where(self.labels == UNLABELLED, 0.0, np.repeat(self.recording_weights, lengths))

    @cached_property
    def persistent(self) -> bool:
        """Whether events last from tick to tick. If not, the rows are independent trials."""
        labelled = self.labels != UNLABELLED
        event = self.event[labelled]
        share = event.mean()
        parts = (self.event[part][labelled[part]] for part in self.recordings)
        changes = sum(np.count_nonzero(own[1:] != own[:-1]) for own in parts)
        return bool(changes <= len(event) * share * (1 - share))

    @cached_property
    def rare_events(self) -> bool:
        """Whether events take so little of the time that a baseline can follow normal readings."""
        return self.persistent and bool(self.weights @ self.event < _RARE * self.weights.sum())

    def cuts_between_events(self, most_parts: int) -> list[int]:
        """Cuts that share the events out evenly, each at the end of a recording or midway between events."""
        events, cuts = self.events, []
        parts = min(most_parts, len(events))
        for part in range(1, parts):
            following = len(events) * part // parts
            quiet_from, quiet_to = events[following - 1, 1], events[following, 0]
            borders = self.starts[(self.starts >= quiet_from) & (self.starts <= quiet_to)]
            cut = int(borders[0] if borders.size else (quiet_from + quiet_to + 1) // 2)
            if self.normal[:cut].any():
                cuts.append(cut)
        return cuts

    def before(self, tick: int) -> "Dataset":
        kept = self.starts < tick
        return replace(
            self,
            counts=self.counts[:, :tick],
            labels=self.labels[:tick],
            starts=self.starts[kept],
            recording_weights=self.recording_weights[kept],
        )

    @cached_property
    def thinned(self) -> "Dataset":
        """Evenly spaced stretches of a long dataset, weighted so that they represent all of it."""
        most_ticks = min(300_000, max(40_000, _FIT_CELLS // len(self.counts)))
        if self.ticks <= most_ticks:
            return self
        firsts = np.concatenate(
            [np.arange(part.start, part.stop, _STRETCH_TICKS) for part in self.recordings]
        )
        lengths = np.diff(firsts, append=self.ticks)
        eventful = np.logical_or.reduceat(self.event, firsts)
        weights = np.zeros(len(firsts))
        # The time with every channel is thinned by itself, or little would be left of a new channel.
        complete = (self.counts[:, firsts + lengths - 1] != ABSENT).all(axis=0)
        for era, wanted in product((complete, ~complete), (eventful, ~eventful)):
            kind = era & wanted
            if (total := lengths[kind].sum()) > 0:
                allowed = most_ticks - min(most_ticks // 2, lengths[era].sum() - total)
                members = np.flatnonzero(kind)
                chosen = np.linspace(0, len(members) - 1, -(-len(members) * allowed // total)).astype(int)
                weights[members[chosen]] = total / lengths[np.unique(members[chosen])].sum()
        kept = weights > 0
        ticks = np.repeat(kept, lengths)
        starts = np.cumsum(lengths[kept]) - lengths[kept]
        return replace(
            self,
            counts=self.counts.compress(ticks, axis=1),
            labels=self.labels[ticks],
            starts=starts,
            recording_weights=weights[kept],
        )
