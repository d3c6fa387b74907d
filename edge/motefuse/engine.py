"""Deciding from reports: hold each word, run the model, apply the alarm policy. There is no I/O or clock.

Its input is a block of reports, `[ticks, clusters, channels]`: for each, the last word that arrived in
that tick, SILENT or LOST. A live head passes blocks of one tick; the result does not depend on their size.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from motefuse.alarm_policy import Decider
from motefuse.arrays import Codes, Flags, Floats, Ints
from motefuse.codes import CLEAR, LOST, SILENT, UNKNOWN
from motefuse.jit import kernel
from motefuse.models.base import Model
from motefuse.models.class_probabilities import alarm_probability
from motefuse.network import Network
from motefuse_node.rule.word import KNOWN, TRIPPED

_MOST_REASONS = 3
_KEPT_REASONS = 256  # cached sets of words; with one-bit channels the same few recur


class Outcome(NamedTuple):
    decisions: Codes  # [ticks, clusters]
    probability: Ints  # [ticks, clusters], of an alarm, out of CERTAIN
    class_probabilities: Ints  # [ticks, clusters, classes]
    held: Ints  # [ticks, clusters, channels], the words that the model saw


class Engine:
    def __init__(self, network: Network, clusters: int = 1, model: Model | None = None) -> None:
        site = network.site
        self._network = network
        self._names = list(site.channels)
        self._timeouts = np.array([site.report_timeout_ticks(c) for c in site.channels.values()], np.int32)
        self._alarm_classes = list(network.outputs.alarms)
        self._model = model or network.build_model()
        self._model_state = self._model.new_state(clusters)
        self._sums = site.sum_inputs()
        self._uncounted = self._sums.keys() | (set(range(len(self._names))) - network.columns.keys())
        self._decider = Decider(network.policy, clusters, self._uncounted)
        self._words = np.zeros((clusters, len(self._names)), np.int32)
        self._ages = np.zeros_like(self._words)
        self._ignored = np.zeros(self._words.shape, np.bool_)
        self._is_ignoring = False
        self._reasons = lru_cache(_KEPT_REASONS)(self._find_reasons)

    def advance(self, reports: Ints) -> Outcome:
        if reports.shape[1:] != self._words.shape:
            raise ValueError(f"reports must be [ticks, clusters, channels], not {reports.shape}")
        held = np.empty(reports.shape, np.int32)
        _hold(reports, self._timeouts, self._words, self._ages, held)
        if self._is_ignoring:
            held[:, self._ignored] = 0
        self._hide_blind_sums(held)
        class_probabilities = self._model.infer(held, self._model_state)
        if (undecidable := self._model.undecidable(held)) is not None:
            class_probabilities = np.where(undecidable, np.int32(0), class_probabilities)
        probability = alarm_probability(class_probabilities, self._alarm_classes)
        decisions = self._decider.decide(held, probability)
        if undecidable is not None:
            decisions[(decisions == CLEAR) & undecidable.any(axis=2)] = UNKNOWN
        return Outcome(decisions, probability, class_probabilities, held)

    def raise_alarm(self, cluster: int) -> None:
        """Alarm between ticks, as a hard limit does. Only later ticks can end the alarm."""
        self._decider.raise_alarm(cluster)

    def resume(self, cluster: int, alarm: bool, tripped: Sequence[int]) -> None:
        """Reset a cluster, keeping only its alarm and each channel's limit and guard flags."""
        self._words[cluster] = np.bitwise_and(tripped, TRIPPED)
        self._decider.state[cluster] = 0
        for name, start in self._model.new_state(1).items():
            self._model_state[name][cluster] = start[0]
        if alarm:
            self._decider.raise_alarm(cluster, latched=True)

    def forget(self, cluster: int, channels: Flags) -> None:
        """Make these channels unknown, and clear their limit and guard flags."""
        self._words[cluster, channels] = 0
        self._decider.unlatch(cluster)

    def ignore(self, cluster: int, channels: Flags) -> None:
        """Hide these channels, and no others, from the model and the policy. Their words are still held."""
        self._ignored[cluster] = channels
        self._is_ignoring = bool(self._ignored.any())
        if channels.any():
            self._decider.unlatch(cluster)

    def do_without(self, channels: Flags) -> None:
        """Decide as if the site did not have these channels. This is for logs from before they existed."""
        self._ignored[:] = channels
        self._is_ignoring = bool(channels.any())
        self._decider.do_without(channels)

    def is_blind(self, cluster: int) -> bool:
        """Whether too few channels are known for a `clear`."""
        if self._model.undecidable(self.words(cluster)[None, None]) is not None:
            return True
        known, no_chance = self.words(cluster)[None, None] & KNOWN, np.zeros((1, 1), np.int32)
        return bool(
            Decider(self._network.policy, 1, self._uncounted).decide(known, no_chance).item() == UNKNOWN
        )

    def known(self) -> Flags:
        """Whether each channel is known, as `[clusters, channels]`."""
        return (self._hide_blind_sums(self._words & KNOWN)).astype(np.bool_) & ~self._ignored

    def fresh(self) -> "Engine":
        """A new engine for one cluster of the same network."""
        return Engine(self._network, 1, self._model)

    def words(self, cluster: int | list[int]) -> Ints:
        """The words that the model sees. Several clusters give a row each."""
        words: Ints = self._words[cluster].copy()
        if self._is_ignoring:
            words[self._ignored[cluster]] = 0
        return self._hide_blind_sums(words)

    def held_words(self, cluster: int) -> Ints:
        """The words that are held, also in channels that are ignored."""
        return np.array(self._words[cluster])

    def missing(self, cluster: int) -> list[str]:
        return self._unknown_names((self.words(cluster) & KNOWN).tolist())

    def because(self, cluster: int) -> list[str]:
        return self.causes(self.words(cluster))

    def grounds(self, clusters: list[int]) -> list[tuple[list[str], list[str]]]:
        """`missing` and `because` for each of these clusters, which is quicker than asking for each."""
        if not clusters:
            return []
        words = self.words(clusters)
        missing = map(self._unknown_names, (words & KNOWN).tolist())
        return list(zip(missing, self.causes_by_tick(words), strict=True))

    def causes(self, words: Ints) -> list[str]:
        """The channels that weigh most towards an alarm: limits and guards first, then the model's."""
        return list(self._reasons(words.tobytes()))

    def causes_by_tick(self, words: Ints) -> list[list[str]]:
        """`causes` for each row of `[ticks, channels]`."""
        if not self._model.weighs_words_alone:
            return list(map(self.causes, words))
        return self._heaviest(self.weights(words))

    def weights(self, words: Ints) -> Floats:
        """How far each word pushes towards an alarm."""
        return np.where(words & TRIPPED, np.inf, self._model.contributions(words, self._alarm_classes))

    def _hide_blind_sums(self, words: Ints) -> Ints:
        """Make each sum unknown, in place, where an input is. Its own rule cannot tell that one is stuck."""
        for position, inputs in self._sums.items():
            seen = (words[..., inputs] & KNOWN).all(axis=-1)
            words[..., position] = np.where(seen, words[..., position], words[..., position] & TRIPPED)
        return words

    def _unknown_names(self, known: list[int]) -> list[str]:
        return [] if all(known) else [name for name, flag in zip(self._names, known, strict=True) if not flag]

    def _find_reasons(self, held: bytes) -> list[str]:
        return self._heaviest(self.weights(np.frombuffer(held, np.int32))[None])[0]

    def _heaviest(self, weights: Floats) -> list[list[str]]:
        """For each row of `[ticks, channels]`, the names of the channels with the most weight above 0."""
        orders = np.argsort(-weights, kind="stable")[:, :_MOST_REASONS].tolist()
        counts = (weights > 0).sum(axis=1).tolist()
        return [
            [self._names[at] for at in order[:count]] for order, count in zip(orders, counts, strict=True)
        ]


@kernel
def _hold(reports: Ints, timeouts: Ints, words: Ints, ages: Ints, held: Ints) -> None:
    ticks, clusters, channels = reports.shape
    for tick in range(ticks):
        for cluster in range(clusters):
            for channel in range(channels):
                report = reports[tick, cluster, channel]
                if report > LOST:
                    words[cluster, channel] = report
                    ages[cluster, channel] = 0
                elif report == SILENT and ages[cluster, channel] < timeouts[channel]:
                    ages[cluster, channel] += 1
                else:
                    # Dying does not end a node's limit or guard alarm.
                    words[cluster, channel] &= TRIPPED
                held[tick, cluster, channel] = words[cluster, channel]
