"""The models that a head can run, by the name that a bundle gives."""

from motefuse.models.base import Model
from motefuse.models.enn import ExtensionNetwork
from motefuse.models.limits import LimitsOnly
from motefuse.models.logistic import Logistic
from motefuse.models.onnx_graph import GraphOnly
from motefuse.models.slstm import SparseLstm
from motefuse.models.vote import Vote

MODELS: dict[str, type[Model]] = {
    "vote": Vote,
    "logistic": Logistic,
    "enn": ExtensionNetwork,
    "slstm": SparseLstm,
    "onnx": GraphOnly,
    "limits": LimitsOnly,
}
