"""What notices say, and when they are stored, with a whole head in virtual time."""

import json

import pytest

from hand_network import hand_network
from motefuse.codes import ALARM, CERTAIN
from motefuse.head.detection.verdict import Verdict
from motefuse.head.events import Decided
from motefuse.head.notify.config import Notifications
from simulation.head import VirtualHead

NETWORK = hand_network({"room": "a", "freezer": "b", "door": "c"})


class Queue:
    def __init__(self):
        self.waiting, self.sent = [], []

    def send(self, notice):
        self.sent.append(json.loads(notice))

    def texts(self, repeat=False):
        return [one["text"] for one in self.sent if one["repeat"] == repeat and one["kind"] == "alarm"]


def start(folder=None, **settings):
    queue = Queue()
    notifications = Notifications(repeat_seconds=60)
    return VirtualHead(NETWORK, folder, webhooks=[queue], notifications=notifications, **settings), queue


def hold(head, ticks, **readings):
    for _ in range(ticks):
        for name, reading in ({"room": 5, "freezer": 5, "door": 5} | readings).items():
            head.send(f"motefuse/main/reading/{name}", str(reading).encode())
        head.tick()


@pytest.mark.parametrize(
    ("pause", "readings", "words"),
    [
        (None, {}, "is over"),
        ({"channel": "room"}, {"room": 20}, "ended only because its channel was paused"),
        ({}, {"room": 20}, "ended only because its channel was paused"),
        (None, {"room": "nan"}, "ended only because its readings became unknown"),
        (None, {"room": "nan", "door": "nan"}, "ended only because its readings became unknown"),
    ],
)
def test_a_repeat_says_how_the_alarm_ended(pause, readings, words):
    head, queue = start()
    hold(head, 3, room=20)
    if pause is not None:
        head.ask("pause", seconds=600, **pause)
    hold(head, 70, **readings)
    (text,) = queue.texts(repeat=True)
    assert text.endswith(f"ago, {words}, and is not acknowledged.")


@pytest.mark.parametrize("room", [20, 60], ids=["model", "limit"])
@pytest.mark.parametrize("freezer", [20, 60], ids=["model", "limit"])
def test_a_new_cause_is_stored_and_notified_though_the_alarm_was_acknowledged(room, freezer):
    head, queue = start()
    hold(head, 3, room=room)
    head.ask("acknowledge")
    hold(head, 3, freezer=freezer)
    assert [one["channels"][0] for one in queue.sent] == ["room", "freezer"]
    hold(head, 60, freezer=freezer)
    assert queue.texts(repeat=True)[0].startswith("Alarm in main: freezer. Earlier in this alarm: room. It")
    (alarm,) = head.state.alarms("main")
    assert (alarm.because, alarm.former, alarm.unacknowledged) == (["freezer"], ["room"], True)


def test_a_cause_that_comes_and_goes_is_notified_once_for_each_long_absence():
    head, queue = start()
    for _ in range(5):
        hold(head, 3, room=20)
        hold(head, 3, room=20, door=20)
    assert len(queue.texts()) == 2
    hold(head, 70, room=20)
    hold(head, 3, room=20, door=20)
    assert len(queue.texts()) == 3


def test_alarms_that_were_stored_just_before_a_crash_are_notified_once_after_it(tmp_path):
    head, queue = start(tmp_path)
    calm = head.cluster.running.verdict()
    alarm, late = (Verdict(0, ALARM, CERTAIN, [], ["door"], late=late) for late in (False, True))
    head.parts.outbox.record([Decided(head.cluster, one) for one in (alarm, calm, late, calm)])
    assert not queue.sent
    texts = []
    for _ in range(2):
        head.state.close()
        head.recordings.close()
        head, queue = start(tmp_path)
        hold(head, 2)
        texts.append(queue.texts())
    head.close()
    (first, second), again = texts
    assert first.startswith("Alarm in main: door. It began") and not again
    assert second == "Alarm in main: door. The event was reported late, and is already over."
