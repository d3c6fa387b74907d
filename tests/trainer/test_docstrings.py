import dataclasses
import doctest
import inspect

import pytest

import motefuse_trainer as trainer
from motefuse.models.training_options import TrainingOptions
from motefuse_trainer import research
from motefuse_trainer.training_result import Training

EXPORTED = [getattr(module, name) for module in (trainer, research) for name in module.__all__]
PUBLIC = [
    *filter(inspect.isfunction, EXPORTED),
    Training.write_report,
    research.Design,
    research.Interval,
    research.Link,
    research.VoteRule,
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_a_docstring_has_every_parameter_and_an_example_that_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(public).parameters.keys() - {"self"}
    assert [name for name in parameters if f"{name}: " not in public.__doc__] == []
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(example)
    assert result.attempted > 0
    assert result.failed == 0


def test_train_documents_every_training_option():
    for option in dataclasses.fields(TrainingOptions):
        assert f"{option.name}: " in trainer.train.__doc__
