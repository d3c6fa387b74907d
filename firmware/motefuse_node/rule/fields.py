"""A rule and its state are arrays of integers, indexed by the names below.

Rules and states are stored on boards and heads, so a field never moves. A new field goes at the end, and 0
must be its default, because that is what `pad_rule` and `pad_state` give to one that was stored without it.
"""

from motefuse_node.rule.evidence import STATE_END

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# The features: what a rule compares with its thresholds, or sends. `motefuse.features` describes each.
LEVEL = 0
DISTANCE = 1  # from the baseline
EVIDENCE = 2  # from `evidence`
FEATURE_COUNT = 3

# The kinds of channel. `kinds.condition` turns the counts of each into a signal.
PLAIN = 0  # a level
TOTAL = 1
ANGLE = 2
KIND_COUNT = 3

# A rule's fields. `motefuse.rules.Rule` says what each means.
SENDS_VALUE = 0
FEATURE = 1
BASELINE_SHIFT = 2
BASELINE_CLIP = 3
LOW = 4
HIGH = 5
INSIDE = 6
HYSTERESIS = 7
RISE_TICKS = 8
HOLD_TICKS = 9
STEP = 10
VALID_LOW = 11
VALID_HIGH = 12
FLAT_TICKS = 13
LIMIT_LOW = 14
LIMIT_HIGH = 15
GUARD_HOME = 16
GUARD_WIDTH = 17
GUARD_TICKS = 18
DRIFT_COUNTS = 19
DRIFT_TICKS = 20
LIMIT_RELEASE = 21
LIMIT_DELAY_TICKS = 22
FORGET_TICKS = 23
KIND = 24
TURN_COUNTS = 25
TURN_TICKS = 26
RULE_SIZE = 27
BASE_RULE_SIZE = 21  # the fields that every release knows, and that every stored rule has

# A state's fields. All zero is a channel that has read nothing yet.
WORD = 0
LAST_COUNTS = 1
FLAT_FOR = 2
BASELINE = 3  # counts, with FRACTION_BITS
BASELINE_REST = 4  # what the baseline's shift has left over, so that small differences still move it
ANCHOR = 5
ANCHOR_AGE = 6
OUTSIDE_FOR = 7
RISING_FOR = 8
HOLD_LEFT = 9
WARMED = 10
ACCEPTED = 11  # 1 if the operator has accepted the level of the first readings as normal
WARM_UP = 12  # 12 to 16 hold the first WARM_UP_READINGS readings, sorted; a new field goes after them
LIMIT_FOR = 17  # the ticks in a row on the other side of the limit from what the word says
LAST_DEPTH = 18  # of the last reading that was inside the limits
LIMIT_BAND = 19  # the default hysteresis: about 8 times the usual change between such readings
CHANGES = 20
SILENT_FOR = 21  # the ticks since the last valid reading
ANCHORED = 22  # 1 if the guard has an anchor from before an outage, which a new warm-up must keep
INSIDE_FOR = 23  # the ticks in a row for which only its hysteresis has held the guard
# The fields of `evidence` come next, and then those of `kinds`.
STATE_KIND = STATE_END  # the kind of signal that the state describes
SIGNAL = STATE_END + 1  # the last one
LAST_TOTAL = STATE_END + 2
TOTAL_AGE = STATE_END + 3  # 1 in the tick in which it last moved, and 0 if the last total cannot be used
PACE = STATE_END + 4  # its increase per tick when it last rose
FELL_FROM = STATE_END + 5  # the total before it fell, until it next rises
# An angle uses the same places as a total.
CENTRE = STATE_END + 2
CENTRED_FROM = STATE_END + 3  # how many readings, until the centre has settled
CENTRE_REST = STATE_END + 4  # the part of a count that the centre's speed has left over
STATE_SIZE = STATE_END + 6
_BASE_STATE_SIZE = 17  # the fields that every release knows, and that every saved state has


def pad_rule(fields: "Sequence[int]") -> "list[int]":
    """A stored or received rule, with the default for each field that it leaves out."""
    return list(fields) + [0] * (RULE_SIZE - len(fields))


def trim_state(state: "Sequence[int]") -> "list[int]":
    """A state as it is saved: without the zeros at its end, which `pad_state` puts back."""
    saved = list(state)
    while len(saved) > _BASE_STATE_SIZE and not saved[-1]:
        saved.pop()
    return saved


def pad_state(saved: "Sequence[int]") -> "list[int]":
    """A state that any release saved, as STATE_SIZE fields. A later release's extra fields are dropped."""
    return (list(saved) + [0] * STATE_SIZE)[:STATE_SIZE]
