"""The clusters that share a period, and so tick together."""

from collections.abc import Iterable, Iterator, Mapping

from motefuse.bundle import Bundle
from motefuse.engine import Outcome
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.verdict import Verdict


class ClusterGroup:
    def __init__(self, bundles: Mapping[str, Bundle]) -> None:
        """`bundles` has each cluster's, by the cluster's name."""
        different = {bundle.id: bundle for bundle in bundles.values()}
        self._batches = {key: Batch(bundle, len(bundles)) for key, bundle in different.items()}
        self._by_slot = [
            Cluster(name, slot, self._batches[bundle.id])
            for slot, (name, bundle) in enumerate(bundles.items())
        ]
        self.by_name = {cluster.name: cluster for cluster in self._by_slot}
        self.period_seconds = self.bundles[0].network.site.period_seconds
        self.staging: set[Cluster] = set()  # the clusters that have a staged bundle
        self.connected_ticks = 0  # since messages may last have been missed

    def __iter__(self) -> Iterator[Cluster]:
        return iter(self._by_slot)

    def __len__(self) -> int:
        return len(self._by_slot)

    @property
    def bundles(self) -> list[Bundle]:
        """Those that are running or staged."""
        return [batch.bundle for batch in self._batches.values()]

    def tick(self, connected: bool) -> tuple[Outcome, list[tuple[Cluster, Verdict]]]:
        """Returns the outcome of the first cluster's batch, and the verdicts to publish."""
        self.connected_ticks += connected
        outcomes, verdicts = {}, []
        for batch in self._batches.values():
            outcomes[batch], slots = batch.tick()
            running = self._running(batch, slots)
            grounds = batch.engine.grounds([cluster.slot for cluster in running])
            for cluster, (missing, because) in zip(running, grounds, strict=True):
                cluster.after_tick()
                if verdict := cluster.running.news(missing, because):
                    verdicts.append((cluster, verdict))
        for cluster in [cluster for cluster in self._by_slot if cluster.history.state.unjudged is not None]:
            if verdict := cluster.judge_history():
                verdicts.append((cluster, verdict))
        for cluster in self.staging:
            if staging := cluster.staging:
                staging.ready_ticks = (
                    staging.ready_ticks + 1 if connected and not self.awaited(cluster) else 0
                )
        return outcomes[self._by_slot[0].running.batch], verdicts

    def lose_inputs(self) -> None:
        """Call this when messages may have been missed."""
        self.connected_ticks = 0
        for cluster in self:
            cluster.lose_inputs()
        for batch in self._batches.values():
            batch.lose_inputs()

    def take_changed(self) -> set[Cluster]:
        """The clusters that are staging, or whose missing or drifted channels are new since the last call."""
        changed = (self._running(batch, batch.take_changed_slots()) for batch in self._batches.values())
        return self.staging.union(*changed)

    def awaited(self, cluster: Cluster) -> list[str]:
        """The nodes that hold up a cluster's switch to its staged bundle."""
        if cluster.staging is None:
            return []
        return cluster.staging.awaited(cluster.paused(), cluster.gone, self.connected_ticks)

    def stage(self, cluster: Cluster, batch: Batch | None, forced: bool = False) -> None:
        """Stage a batch's bundle in a cluster. None gives up the one that is staged."""
        cluster.stage(batch and self._batches.setdefault(batch.bundle.id, batch), forced)
        self._note_change(cluster)

    def switch(self, cluster: Cluster) -> Verdict:
        verdict = cluster.switch()
        self._note_change(cluster)
        return verdict

    def _running(self, batch: Batch, slots: Iterable[int]) -> list[Cluster]:
        return [self._by_slot[slot] for slot in slots if self._by_slot[slot].running.batch is batch]

    def _note_change(self, cluster: Cluster) -> None:
        if cluster.staging:
            self.staging.add(cluster)
        else:
            self.staging.discard(cluster)
        self._batches = {
            key: batch
            for key, batch in self._batches.items()
            if any(detector.batch is batch for one in self for detector in one.detectors)
        }
