"""The daemon that people write by hand: paho, JSON, and an onnxruntime LSTM step for each message.

    python hand_daemon.py PORT MODEL CHANNELS HIDDEN

Messages on the topics `last` and `ping` are echoed on `answers` at once, so that it can be timed.
"""

import json
import socket
import sys

import numpy as np
import onnxruntime
from paho.mqtt import client as mqtt

port, model, channels, hidden = int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model, options)
feeds = {
    name: np.zeros((1, 1, size), np.float32) for name, size in (("x", channels), ("h", hidden), ("c", hidden))
}


def take(client: mqtt.Client, _: object, message: mqtt.MQTTMessage) -> None:
    if (leaf := message.topic.removeprefix("sensors/")) in ("last", "ping"):
        client.publish("answers", leaf, qos=1)
        return
    feeds["x"][0, 0, int(leaf)] = json.loads(message.payload)["value"]
    feeds["h"], feeds["c"] = session.run(["h2", "c2"], feeds)


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message = take
client.on_subscribe = lambda *_: client.publish("answers", "ready", retain=True)
client.connect("127.0.0.1", port)
client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
client.subscribe("sensors/#")
client.loop_forever()
