"""A channel's evidence of an event: features on three time scales, threshold tables, and novelty.

Features are in counts with FRACTION_BITS. Time is in steps, each of which is STRIDE ticks.

A rule that has the feature EVIDENCE is followed in its array by the settings below, from the index `at`, and
then by three numbers for each threshold: a feature, a value of it, and the evidence for being above that.
"""

from motefuse_node.rule.counts import FRACTION_BITS, clip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

NAT = 256  # the evidence that makes an event e times as likely
EVIDENCE_LIMIT = 64 * NAT
MOST_THRESHOLDS = 256
BOUND = 16  # a novelty of this is as far as normal data goes
DECISIVE = 27  # a departure with this novelty stops the baselines, so that they cannot absorb it
_MOST_NOVELTY = 9 * BOUND
_START_BOUNDS = 3  # how far from home the slow baseline may start, as levels drift after training
VALUE_LIMIT = (1 << 28) - 1
MEAN_SHIFTS = (2, 4, 6)  # a mean or a baseline averages over 2 to this power steps
BASELINE_SHIFTS = (4, 6, 8)
SWING_SHIFT = 4
_JUMP_STEPS = (32, 32, 128)  # each baseline jumps to a level that has been steady for this long
_HOME_STEPS = 64  # back at home, after which an accepted level is no longer normal
_FIRST_SHIFT = 3  # of every mean and baseline, just after the start
_STRONG = 4 * NAT  # above this, the send step grows with the evidence

# The settings. `motefuse.evidence_rule.Evidence` says what each means.
STRIDE = 0
HOME = 1
MEAN_BELOW = 2
MEAN_ABOVE = 3
CHANGE_CLIP = 4
USUAL_CHANGE = 5
USUAL_SWING = 6
BASELINE_CLIPS = 7  # three
NOVELTY_WEIGHT = 10
# Each pair of bounds is a BOUND-th of how far normal data goes down and up, or 0 for no bound.
SWING_BOUNDS = 11
DISTANCE_BOUNDS = 13  # of the fast distance
READING_BOUNDS = 15  # of the reading less home
LEVEL_BOUNDS = 17  # of the lasting level less home
SHIFT_BOUNDS = 19  # of the lasting level less the slow baseline
BASE = 21
THRESHOLDS = 22  # how many follow
SETTINGS_SIZE = 23

# The features, as offsets from FEATURES in a channel's state.
READING = 0
MEANS = 1  # three
SLOPES = 4  # two: each mean less the next slower one
DISTANCES = 6  # three: the reading less each baseline
SIZE = 9  # of the middle distance
ROUGHNESS = 10  # three means of the size of the reading's change
SWING = 13  # a mean of the fast distance's size, where that has lasted for two steps
FEATURE_COUNT = 14

# The fields of a channel's state, which follow the first ones in `fields`.
WAIT = 24  # the ticks until the next step, and 0 until the features have started
LATEST = 25  # the evidence
_NOVELTY = 26  # at the last step
_OFFSET = 27  # how far from home an accepted level is
_STEADY_AT = 28
_STEADY_FOR = 29
_AGE = 30  # in steps, until the slowest baseline has its full time
_AGE_SHIFT = 31  # no mean or baseline is yet slower than this
_HOME_FOR = 32  # the steps in a row that were nearer to home than to the accepted level
_DEPARTED = 33  # 1 while a departure has stopped the baselines
FEATURES = 34
_BASELINES = FEATURES + FEATURE_COUNT  # three
LASTING = _BASELINES + 3  # a slow mean that never stays further from the slow baseline than the reading is
_REST = 17  # this far after each mean and baseline is what its shift has left over
STATE_END = LASTING + 1 + _REST


def start(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", counts: int, accepted: bool) -> None:
    """Start every feature from one level. An accepted level that is far from home is taken for home."""
    level, home = counts << FRACTION_BITS, rule[at + HOME]
    if accepted and _novelty(rule, at + LEVEL_BOUNDS, level - home) > BOUND:
        state[_OFFSET] = level - home
    level = _less_offset(state, level, home)
    baseline = state[_BASELINES + 2]
    _settle(rule, at, state, level)
    state[WAIT], state[_STEADY_AT], state[_STEADY_FOR] = 1, level, 0
    state[_AGE], state[_AGE_SHIFT] = 0, _FIRST_SHIFT
    novelty = _novelty(rule, at + READING_BOUNDS, level - home)
    if is_new(state) and _novelty(rule, at + LEVEL_BOUNDS, level - home) >= DECISIVE:
        state[_BASELINES + 2] = baseline  # an outage does not make a departure normal
    elif novelty > _START_BOUNDS * BOUND:
        state[_BASELINES + 2] = home + (level - home) // novelty * _START_BOUNDS * BOUND


def weigh(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", counts: int) -> int:
    """Take a reading, and return the channel's evidence."""
    if state[WAIT] > 1:
        state[WAIT] = min(state[WAIT] - 1, rule[at + STRIDE])
        return state[LATEST]
    state[WAIT] = rule[at + STRIDE]
    home = rule[at + HOME]
    level = _less_offset(state, counts << FRACTION_BITS, home)
    _update_features(rule, at, state, level)
    departure = _departure(rule, at, state)
    if departure >= DECISIVE:
        state[_DEPARTED] = 1
    elif state[_DEPARTED] and _novelty(rule, at + DISTANCE_BOUNDS, state[FEATURES + DISTANCES + 2]) <= BOUND:
        _settle(rule, at, state, state[_BASELINES + 2])  # it is back, so nothing of the event may linger
    else:
        state[_DEPARTED] = 0
        _move_baselines(rule, at, state)
    novelty = max(departure, _quick_novelty(rule, at, state))
    # A lone outlier is no event, so novelty counts only as far as it has lasted for two steps.
    lasting = min(novelty, state[_NOVELTY], _MOST_NOVELTY)
    state[_NOVELTY] = novelty
    if lasting >= DECISIVE and _novelty(rule, at + READING_BOUNDS, level - home) > BOUND:
        state[_AGE_SHIFT] = BASELINE_SHIFTS[2]  # or an early event would be taken for the level
    evidence = rule[at + BASE] + rule[at + NOVELTY_WEIGHT] * max(0, lasting - BOUND)
    place = at + SETTINGS_SIZE
    for _ in range(rule[at + THRESHOLDS]):
        if state[FEATURES + rule[place]] > rule[place + 1]:
            evidence += rule[place + 2]
        place += 3
    state[LATEST] = clip(evidence, EVIDENCE_LIMIT)
    return state[LATEST]


def is_new(state: "Sequence[int]") -> bool:
    """Whether the channel is decisively past anything in normal data."""
    return state[_NOVELTY] >= DECISIVE


def has_moved(evidence: int, sent: int, step: int) -> bool:
    """Whether evidence is worth a message. Strong evidence decides alone, so it may move further."""
    return abs(evidence - sent) > step + (max(0, min(evidence, sent) - _STRONG) >> 1)


def _settle(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", level: int) -> None:
    """Set the features as they would be after a long, usual time at one level."""
    for field in range(_DEPARTED, STATE_END):
        state[field] = 0
    state[FEATURES + READING] = state[LASTING] = level
    state[FEATURES + SWING] = rule[at + USUAL_SWING]
    for scale in range(3):
        state[FEATURES + MEANS + scale] = state[_BASELINES + scale] = level
        state[FEATURES + ROUGHNESS + scale] = rule[at + USUAL_CHANGE]


def _less_offset(state: "MutableSequence[int]", level: int, home: int) -> int:
    """Measure a level from home or from the accepted level, whichever is nearer."""
    shifted = clip(level - state[_OFFSET], VALUE_LIMIT)
    if abs(shifted - home) <= abs(level - home):
        state[_HOME_FOR] = 0
        return shifted
    state[_HOME_FOR] += 1
    if state[_HOME_FOR] >= _HOME_STEPS:
        state[_OFFSET] = 0
    return level


def _update_features(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", level: int) -> None:
    # What goes into a mean is clipped, or one wild reading would linger in it.
    change = min(abs(level - state[FEATURES + READING]), rule[at + CHANGE_CLIP])
    home = rule[at + HOME]
    believed = home + max(-rule[at + MEAN_BELOW], min(rule[at + MEAN_ABOVE], level - home))
    last_distance = abs(state[FEATURES + DISTANCES])
    state[FEATURES + READING] = level
    # At first each mean is quicker, so that it is about the mean of the readings so far.
    if state[_AGE_SHIFT] < BASELINE_SHIFTS[2]:
        state[_AGE] += 1
        if state[_AGE] >> state[_AGE_SHIFT]:
            state[_AGE_SHIFT] += 1
    for scale in range(3):
        mean, roughness = FEATURES + MEANS + scale, FEATURES + ROUGHNESS + scale
        _follow(state, mean, believed - state[mean], MEAN_SHIFTS[scale])
        _follow(state, roughness, change - state[roughness], MEAN_SHIFTS[scale])
        state[FEATURES + DISTANCES + scale] = level - state[_BASELINES + scale]
    for scale in range(2):
        state[FEATURES + SLOPES + scale] = (
            state[FEATURES + MEANS + scale] - state[FEATURES + MEANS + scale + 1]
        )
    state[FEATURES + SIZE] = abs(state[FEATURES + DISTANCES + 1])
    swing = min(abs(state[FEATURES + DISTANCES]), last_distance, 2 * rule[at + CHANGE_CLIP])
    _follow(state, FEATURES + SWING, swing - state[FEATURES + SWING], SWING_SHIFT)
    _follow(state, LASTING, believed - state[LASTING], MEAN_SHIFTS[2])
    state[LASTING] = _between(state[LASTING], state[_BASELINES + 2], level)


def _move_baselines(rule: "Sequence[int]", at: int, state: "MutableSequence[int]") -> None:
    """Each baseline takes a clipped step, or jumps to a level that has been steady for long enough."""
    mean = state[FEATURES + MEANS]
    if abs(mean - state[_STEADY_AT]) > rule[at + BASELINE_CLIPS] >> 1:
        state[_STEADY_AT], state[_STEADY_FOR] = mean, 0
    else:
        state[_STEADY_FOR] = min(state[_STEADY_FOR] + 1, VALUE_LIMIT)
    for scale in range(3):
        baseline, most = _BASELINES + scale, rule[at + BASELINE_CLIPS + scale]
        distance = state[FEATURES + DISTANCES + scale]
        if state[_STEADY_FOR] > _JUMP_STEPS[scale] and min(abs(distance), abs(mean - state[baseline])) > most:
            state[baseline] = mean
        elif scale < 2 or not is_new(state):  # or frequent events would drag the slow baseline along
            _follow(state, baseline, clip(distance, most), BASELINE_SHIFTS[scale])


def _quick_novelty(rule: "Sequence[int]", at: int, state: "Sequence[int]") -> int:
    """A reading that has come back to its slow baseline is no news, and nor is a swing that has stopped."""
    distance = _between(state[FEATURES + DISTANCES], 0, state[FEATURES + DISTANCES + 2])
    swing = min(
        state[FEATURES + SWING] - rule[at + USUAL_SWING],
        2 * (state[FEATURES + ROUGHNESS] - rule[at + USUAL_CHANGE]),
    )
    return max(_novelty(rule, at + DISTANCE_BOUNDS, distance), _novelty(rule, at + SWING_BOUNDS, swing))


def _departure(rule: "Sequence[int]", at: int, state: "Sequence[int]") -> int:
    """The novelty of a level that is far from home, and got there faster than normal data does."""
    level = state[LASTING] - rule[at + HOME]
    shift = _between(state[LASTING] - state[_BASELINES + 2], 0, level)  # a move towards home is none
    return min(_novelty(rule, at + LEVEL_BOUNDS, level), _novelty(rule, at + SHIFT_BOUNDS, shift))


def _between(value: int, one: int, other: int) -> int:
    return max(min(one, other), min(max(one, other), value))


def _novelty(rule: "Sequence[int]", bounds: int, value: int) -> int:
    bound = rule[bounds + 1] if value > 0 else rule[bounds]
    return abs(value) // bound if bound else 0


def _follow(state: "MutableSequence[int]", field: int, difference: int, shift: int) -> None:
    """Move a mean by a share of a difference. What is left over is kept, so that small ones move it too."""
    shift = min(shift, state[_AGE_SHIFT])
    rest = state[field + _REST] + difference
    move = rest >> shift
    state[field + _REST] = rest - (move << shift)
    state[field] = clip(state[field] + move, VALUE_LIMIT)
