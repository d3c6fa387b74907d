"""A whole detection network: the nodes' rules, the head's model and the alarm policy."""

from dataclasses import dataclass, replace
from functools import cached_property

from motefuse.alarm_policy import Policy
from motefuse.arrays import Codes, Ints, Longs, Tables
from motefuse.codes import ALARM
from motefuse.drift import Habits
from motefuse.models import model_class
from motefuse.models.base import Model
from motefuse.models.class_probabilities import named_class
from motefuse.models.inputs import REMOVED, ModelInput, WithInputs
from motefuse.models.onnx_graph import OnnxGraph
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
    site: Site  # complete: the period, heartbeat, grace, nodes and resolutions are all set
    rules: tuple[Rule, ...]  # in the order of the site's channels
    model: str
    tables: Tables
    policy: Policy
    classes: Classes = Classes()
    horizon_ticks: int = 0  # how far ahead it predicts the label
    habits: Habits | None = None  # how each channel behaved in training
    inputs: tuple[ModelInput, ...] = ()  # the model's, if the site has changed since it was trained
    graph: bytes = b""  # the model in ONNX
    runtime: str = "native"  # or "onnx"; not part of a bundle

    def __post_init__(self) -> None:
        object.__setattr__(self, "site", self.site.with_default_times())
        channels = self.site.channels.values()
        if not (
            self.site.period_seconds and all(channel.node and channel.resolution for channel in channels)
        ):
            raise ValueError("the site lacks a period, a node or a resolution")
        if not 0 < len(channels) == len(self.rules) == len(self.policy.reliance):
            raise ValueError("the site, the rules and the policy differ in their number of channels")
        if self.habits and len(self.habits.channels) != len(channels):
            raise ValueError("the site and the habits differ in their number of channels")
        if any(rule.sends_value != self.model_class.takes_values for rule in self.rules):
            raise ValueError("the rules do not send what the model takes")
        if any(one.channel >= len(channels) for one in self.inputs):
            raise ValueError("the model reads a channel that the site does not have")

    @property
    def model_inputs(self) -> tuple[ModelInput, ...]:
        channels = self.site.channels.values()
        return self.inputs or tuple(ModelInput(at, one.resolution) for at, one in enumerate(channels))

    @cached_property
    def columns(self) -> dict[int, int]:
        """The place in the model's tables of each channel that it reads, by the channel's position."""
        return {one.channel: column for column, one in enumerate(self.model_inputs) if one.channel != REMOVED}

    @property
    def model_class(self) -> type[Model]:
        return model_class(self.model)

    @property
    def outputs(self) -> Classes:
        """The classes that the model gives probabilities for. Some have only normal and event."""
        return self.classes if self.model_class.separates_classes else Classes()

    @cached_property
    def graded_classes(self) -> tuple[str, ...]:
        """The class names that a decision reports. With two classes, one probability is enough."""
        return self.outputs.names if len(self.outputs.names) > 2 else ()

    def named_class(self, class_probabilities: Ints, decisions: Codes) -> Longs:
        """The position in `graded_classes` of the class that each decision names."""
        return named_class(class_probabilities, self.outputs.alarms, decisions == ALARM, self.policy.low)

    @property
    def is_trained(self) -> bool:
        return self.model_class.is_trained

    def on_runtime(self, runtime: str) -> "Network":
        return replace(self, runtime=runtime) if self.is_trained else self

    def build_model(self) -> Model:
        model = self.build_trained_model()
        return WithInputs(model, self.inputs) if self.inputs else model

    def build_trained_model(self) -> Model:
        """The model on its own `model_inputs`, as its tables, its graph and its check vectors have them."""
        classes, inputs = len(self.outputs.names), self.model_inputs
        model = self.model_class(self.tables, len(inputs), classes)
        if self.runtime == "native" and model.has_kernel:
            return model
        return OnnxGraph(self.graph, [one.resolution for one in inputs], classes, model)


def learned_channels(network: Network) -> list[str]:
    """The channels that a trained model reads. Any other runs on its limits alone."""
    names = network.site.channels if network.is_trained else ()
    return [name for at, name in enumerate(names) if at in network.columns]
