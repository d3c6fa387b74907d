"""Bundling a researcher's own ONNX model."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from motefuse.bundle import MAX_MEMBER_BYTES, Bundle
from motefuse.errors import MotefuseError, suggest
from motefuse.network import Network
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.safety_checks import fit_checks
from motefuse_trainer.fitting.site_policy import with_site_policy
from motefuse_trainer.models.value_features import value_policy


def bundle_graph(path: Path, dataset: Dataset, steps: Mapping[str, float]) -> Bundle:
    """Bundle an ONNX file. Nodes send each level when it moves by more than its step, given in its unit."""
    channels = dataset.site.channels
    if path.stat().st_size > MAX_MEMBER_BYTES:
        raise MotefuseError(f"{path} is over the limit of {MAX_MEMBER_BYTES >> 20} MB.")
    for name, step in steps.items():
        if name not in channels:
            raise MotefuseError(f"There is no channel {name!r} to give a step. {suggest(name, channels)}")
        if not step >= 0:
            raise MotefuseError(f"The step of {name!r} must be 0 or more.")
    rules = tuple(
        replace(
            checks, sends_value=True, step=round(min(FEATURE_LIMIT, steps.get(name, 0) / channel.resolution))
        )
        for checks, (name, channel) in zip(fit_checks(dataset), channels.items(), strict=True)
    )
    network = Network(
        dataset.site,
        rules,
        "onnx",
        {},
        value_policy(dataset.site, rules),
        dataset.classes,
        graph=path.read_bytes(),
    )
    network.build_model()
    return Bundle.of(with_site_policy(network))
