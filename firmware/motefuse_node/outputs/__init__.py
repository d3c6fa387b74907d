"""A node's sirens and valves. Only a node that has one imports this package.

An output is on while there is a reason for it. The node and the head name the reasons in the same way.
"""

ALARM = "alarm"  # the cluster has been in alarm, and has not been clear since
LIMIT = "limit "  # and a channel's name: that channel of this node is past a hard limit
UNKNOWN = "unknown "  # and an output's name: the site wants that one on until the cluster is clear

STATUS_MS = 30_000  # between a node's statuses, each of which the head answers
SILENT_MS = 85_000  # after this long with no word from the other, each takes the other for lost
