"""The registry of the models that the trainer can fit. The names are those of `motefuse.models.MODELS`."""

from collections.abc import Callable
from dataclasses import dataclass

from motefuse.arrays import Tables
from motefuse.network import Classes, Network
from motefuse.rules import EVIDENCE_BITS, VALUE_BITS
from motefuse.site.schema import Site
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.enn import fit as enn
from motefuse_trainer.models.enn import onnx_graph as enn_graph
from motefuse_trainer.models.evidence import fit as evidence
from motefuse_trainer.models.evidence import onnx_graph as evidence_graph
from motefuse_trainer.models.job import Job, Recipe
from motefuse_trainer.models.logistic import fit as logistic
from motefuse_trainer.models.logistic import onnx_graph as logistic_graph
from motefuse_trainer.models.onnx_builder import Graph
from motefuse_trainer.models.sent_evidence import sends_evidence
from motefuse_trainer.models.slstm import fit as slstm
from motefuse_trainer.models.slstm import onnx_graph as slstm_graph
from motefuse_trainer.models.vote import fit as vote
from motefuse_trainer.models.vote import onnx_graph as vote_graph
from motefuse_trainer.models.vote.unlabelled import fit_unlabelled
from motefuse_trainer.progress import OnMessage


@dataclass(frozen=True)
class ModelTrainer:
    """How to fit and export one model, and which kinds of training it supports."""

    recipes: Callable[[Job], list[Recipe]]  # the variants that cross-validation compares
    build_graph: Callable[[Graph, Tables], str]  # adds the model's ONNX nodes, and returns their output
    value_bits: Callable[[Dataset], int]  # the widest value that a channel would send; 0 if it sends a bit
    takes_fusion_rule: bool = False
    fit_unlabelled: Callable[[Job, OnMessage], Network] | None = None
    fit_without_logs: Callable[[Site, Classes], Network] | None = None  # from the site's class intervals


def _evidence_or_readings(dataset: Dataset) -> int:
    return EVIDENCE_BITS if sends_evidence(dataset) else VALUE_BITS


DEFAULT_MODEL = "evidence"
TRAINERS = {
    "evidence": ModelTrainer(
        evidence.recipes,
        evidence_graph.build,
        lambda _: EVIDENCE_BITS,
        fit_unlabelled=evidence.fit_unlabelled,
    ),
    "vote": ModelTrainer(
        vote.recipes,
        vote_graph.build,
        lambda _: 0,
        takes_fusion_rule=True,
        fit_unlabelled=fit_unlabelled,
    ),
    "logistic": ModelTrainer(logistic.recipes, logistic_graph.build, lambda _: 0),
    "enn": ModelTrainer(
        enn.recipes, enn_graph.build, _evidence_or_readings, fit_without_logs=enn.from_intervals
    ),
    "slstm": ModelTrainer(slstm.recipes, slstm_graph.build, _evidence_or_readings),
}
