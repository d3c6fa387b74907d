"""A plain paho client for tests, and waiting without asserting a time."""

import json
import queue
import time

from paho.mqtt import client as mqtt

from motefuse_deploy.local.mosquitto import HOST

PATIENCE_SECONDS = 60  # reached only by a test that fails


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


class Subscriber:
    def __init__(self, broker, topic, protocol=mqtt.MQTTv311, login=None, will=None):
        # The callbacks must not hold `self`: paho closes its sockets only when it is freed.
        heard = self._heard = queue.SimpleQueue()
        subscribed = self._subscribed = []
        self._client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, protocol=protocol, reconnect_on_failure=False
        )
        self._client.on_message = lambda client, _, message: heard.put(message)
        self._client.on_subscribe = lambda *_: subscribed.append(True)
        if login:
            self._client.username_pw_set(*login)
        if will:
            self._client.will_set(*will)
        self._client.connect(HOST, broker.port)
        self._client.subscribe(topic, qos=1)

    def __enter__(self):
        self._client.loop_start()
        wait_until(lambda: self._subscribed)
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE_SECONDS)

    def has_news(self):
        return not self._heard.empty()

    def next(self, wanted=lambda message: True):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not wanted(message := self._heard.get(timeout=max(0, deadline - time.monotonic()))):
            pass
        return message

    def drain(self):
        """The JSON of all that has been heard and not read."""
        return [json.loads(self._heard.get().payload) for _ in range(self._heard.qsize())]

    def next_json(self, wanted=lambda content: True):
        return json.loads(self.next(lambda message: wanted(json.loads(message.payload))).payload)

    def next_decision(self, decision):
        return self.next_json(lambda content: content["decision"] == decision)
