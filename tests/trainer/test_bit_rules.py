import numpy as np
from msgspec.structs import replace

from motefuse_node.rule import BIT
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.models.bits.samples import bit_samples
from motefuse_trainer.models.bits.sensor import Cut
from motefuse_trainer.scenarios.water import water
from trained import job_for


def test_every_view_gives_the_bits_that_the_firmware_would(monkeypatch):
    monkeypatch.setattr("motefuse_trainer.fitting.features._DRIFT_FACTOR", 0)
    job = job_for(water(rows=4000, seed=2))
    sensor = bit_samples(job.dataset, job.checks(), drifting=True, seed=0).sensors[2]
    assert len(sensor.views) > 20
    for position, view in enumerate(sensor.views):
        middle = len(view.edges) // 2
        cuts = [Cut(position, 0, middle, False)]
        if view.flanks:
            cuts += [Cut(position, middle - 3, middle + 3, inside) for inside in (True, False)]
        for cut in cuts:
            words = channel_words(job.dataset, 2, replace(sensor.rule(cut), hysteresis=0))
            # A trailing window has nothing to go on in a recording's first ticks.
            assert np.array_equal((words & BIT != 0)[40:], sensor.bits(cut)[40:]), (view.rule, cut)
