import json

import numpy as np

from motefuse_node.recorder import Recorder


def rows(recorder):
    names, _, content = recorder.upload().partition(b"\n")
    recorder.mark_sent()
    assert json.loads(names) == ["a", "b"]
    return np.frombuffer(content, "<f4").reshape(-1, 2)[:, 0].tolist()


def add(recorder, readings):
    for reading in readings:
        recorder.add({"a": reading, "b": None})


def test_a_request_gets_the_latest_ring_and_then_only_what_is_new():
    recorder = Recorder(["a", "b"], 5, 0)
    recorder.set_signal(b"off")
    add(recorder, range(12))
    assert not recorder.due
    recorder.set_signal(b"off 1")
    add(recorder, [12])
    assert recorder.due and rows(recorder) == [8, 9, 10, 11, 12]
    add(recorder, [13, 14])
    recorder.confirm()
    assert rows(recorder) == [13, 14]


def test_an_upload_that_was_not_acknowledged_is_sent_again_also_after_a_sleep():
    recorder, woken = Recorder(["a", "b"], 6, 4), Recorder(["a", "b"], 6, 4)
    add(recorder, range(4))
    assert recorder.due and rows(recorder) == [0, 1, 2, 3]
    woken.restore(json.loads(json.dumps(recorder.save())))
    recorder.send_again()
    for each in (recorder, woken):
        add(each, [4, 5, 6])
        assert each.due and rows(each) == [1, 2, 3, 4, 5, 6]
