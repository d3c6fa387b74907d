"""A whole detection network: the nodes' rules, the head's model and the alarm policy."""

from dataclasses import dataclass, replace

from motefuse.alarm_policy import Policy
from motefuse.arrays import Tables
from motefuse.drift import Habits
from motefuse.models import MODELS
from motefuse.models.base import Model
from motefuse.models.onnx_graph import GraphOnly, OnnxGraph
from motefuse.rules import Rule
from motefuse.site.schema import Site


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...] = ("0", "1")
    alarms: tuple[int, ...] = (1,)  # positions in `names`

    def __post_init__(self) -> None:
        if not self.alarms or not set(self.alarms) < set(range(len(self.names))):
            raise ValueError("some of the classes, but not all, must be alarms")


@dataclass(frozen=True, eq=False)
class Network:
    site: Site  # with nothing left for the trainer to work out
    rules: tuple[Rule, ...]  # in the order of the site's channels
    model: str
    tables: Tables
    policy: Policy
    classes: Classes = Classes()
    horizon_ticks: int = 0  # how far ahead it predicts the label
    habits: Habits | None = None  # how each channel behaved in training
    graph: bytes = b""  # the model in ONNX
    runtime: str = "native"  # or "onnx"; not part of a bundle

    def __post_init__(self) -> None:
        channels = self.site.channels.values()
        if not (
            self.site.period_seconds and all(channel.node and channel.resolution for channel in channels)
        ):
            raise ValueError("the site lacks a period, a node or a resolution")
        if not 0 < len(channels) == len(self.rules) == len(self.policy.reliance):
            raise ValueError("the site, the rules and the policy differ in their number of channels")
        if self.habits and len(self.habits.channels) != len(channels):
            raise ValueError("the site and the habits differ in their number of channels")
        if self.model not in MODELS:
            raise ValueError(f"there is no model called {self.model!r}")
        if any(rule.sends_value != MODELS[self.model].takes_values for rule in self.rules):
            raise ValueError("the rules do not send what the model takes")

    @property
    def outputs(self) -> Classes:
        """What the model gives probabilities for. From bits it tells only events from normal time."""
        return self.classes if MODELS[self.model].takes_values else Classes()

    @property
    def graded_classes(self) -> tuple[str, ...]:
        """The classes that a decision reports: none where its probability says it all."""
        return self.outputs.names if len(self.outputs.names) > 2 else ()

    @property
    def is_trained(self) -> bool:
        return self.model != "limits"

    def on_runtime(self, runtime: str) -> "Network":
        return replace(self, runtime=runtime) if self.is_trained else self

    def build_model(self) -> Model:
        classes = len(self.outputs.names)
        model = MODELS[self.model](self.tables, len(self.rules), classes)
        if self.runtime == "native" and not isinstance(model, GraphOnly):
            return model
        return OnnxGraph(
            self.graph, [channel.resolution for channel in self.site.channels.values()], classes, model
        )
