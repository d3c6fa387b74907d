"""The LSTM as its documentation describes it, with no gating, in integers or in floating point."""

import numpy as np
from scipy.special import expit, softmax


def dense_probabilities(tables, held, exact=True):
    """For words `[ticks, clusters, channels]`."""
    t = {name: table.astype(np.int64) for name, table in tables.items()}
    weights, inputs = t["weights"].astype(float), 3 * held.shape[2]
    hidden = len(weights) - inputs
    places = np.clip(((held >> 4) - t["centres"]) * t["gains"] >> 16, -512, 512) + 512
    passed = t["inputs"][np.where(held & 1, places, -1)].reshape(*held.shape[:2], -1)

    def look_up(name, value, divisor):
        if exact:
            return t[name][np.clip((value + divisor // 2) // divisor, -512, 512).astype(int) + 512]
        return 256 * {"sigmoid": expit, "tanh": np.tanh}[name](value / divisor / 64)

    cells = values = np.zeros((held.shape[1], hidden))
    scores = []
    for now, running in zip(passed, (held & 1).any(axis=2, keepdims=True), strict=True):
        keep, admit, offer, _ = np.split(
            np.hstack([now, values]) @ weights + t["bias"], hidden * np.arange(1, 4), axis=1
        )
        cells = look_up("sigmoid", keep, 128) * cells + look_up("sigmoid", admit, 128) * look_up(
            "tanh", offer, 128
        )
        cells = np.clip((cells + 128) // 256 if exact else cells / 256, -1024, 1024) * running
        values = (look_up("tanh", cells, 4) // 2 if exact else look_up("tanh", cells, 4) / 2) * running
        scores.append(np.hstack([now * running, values]) @ weights[:, 3 * hidden :] + t["bias"][3 * hidden :])
    scores = np.array(scores)
    if not exact:
        return np.round(10_000 * softmax(scores / 8192, axis=2)).astype(np.int32)
    shares = t["exp"][
        np.minimum((scores.max(axis=2, keepdims=True) - scores) // 128, len(t["exp"]) - 1).astype(int)
    ]
    return shares * 10_000 // shares.sum(axis=2, keepdims=True)
