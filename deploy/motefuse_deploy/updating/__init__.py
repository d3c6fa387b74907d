"""Updating a node over the air. `motefuse_node.update` is the other end.

A node's key is the HMAC-SHA256 of `CLUSTER/NODE` under the site's key. Its HMACs of `cipher`, `to node` and
`from node` are the keys for AES-256 and for each direction's tag. `motefuse_node.update.sealing` has the
bytes of a message.

The workstation's greeting has a context of zeros, and its nonce as the body. The node answers in that context
with its `version`, its board, and a `nonce` of its own, which is the context from then on. Each request has
the next `number`, and is repeated until it is answered. An answer with an `error`, or 60 s of silence, ends
the update. A request's `do` is one of these:
- `list`: the answer has the next few `files`, each with its SHA-256.
- `settings`: the answer's body is `node.json` from `start` on.
- `begin`: gives the update's `id`, its `version`, `allow_older`, and the `blocks` of flash that it needs.
- `write`: a piece of a file. The first has its `name`, and the last its `sha256`.
- `remove`: gives the `name` of a file that is to go.
- `switch` or `end`: try the files, or leave with no change.

`motefuse_node.update.switch` says how the files are tried. During the trial, the node's status has `"update":
{"state": "trial", "boot": N}`, which the head answers with `{"receipt": {"trial": N}}`. The head has no key:
its answer only shows that the new firmware can reach it. After a message that the node could not
authenticate, `ignored` in the status's `update` has that message's first four bytes.
"""
