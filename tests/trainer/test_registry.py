import pytest

from command import motefuse
from motefuse.models import MODELS, model_class
from motefuse.models.base import Model
from motefuse_trainer.models.registry import TRAINERS


@pytest.mark.parametrize("name", MODELS)
def test_each_entry_names_a_model_class(name):
    assert issubclass(model_class(name), Model)


def test_the_command_offers_exactly_the_models_that_the_trainer_can_fit():
    assert f"[{'|'.join(['auto', *TRAINERS])}]" in motefuse("train", "--help")
