"""A channel's evidence of an event: features on three time scales, threshold tables, and novelty.

Like `motefuse_node.rule`, which calls it, this runs on boards and in kernels, in 31-bit integers. Features
are in counts with FRACTION_BITS. Time is in steps, each of which is STRIDE ticks.

A rule that has the feature EVIDENCE is followed in its array by the settings below, from the index `at`, and
then by three numbers for each threshold: a feature, a value of it, and the evidence for being above that.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

FRACTION_BITS = 6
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
DISTANCE_BOUNDS = 13  # two pairs: from the fast baseline and from the middle one
SHIFT_BOUNDS = 17  # two pairs: the reading and its slow mean, less the slow baseline
LEVEL_BOUNDS = 21  # two pairs: the same, less home
BASE = 25
THRESHOLDS = 26  # how many follow
SETTINGS_SIZE = 27

# The features, as offsets from FEATURES in a channel's state.
READING = 0
MEANS = 1  # three
SLOPES = 4  # two: each mean less the next slower one
DISTANCES = 6  # three: the reading less each baseline
SIZE = 9  # of the middle distance
ROUGHNESS = 10  # three means of the size of the reading's change
SWING = 13  # a mean of the size of the fast distance
FEATURE_COUNT = 14

# The fields of a channel's state, which follow those of `motefuse_node.rule`.
WAIT = 32  # the ticks until the next step, and 0 until the features have started
LATEST = 33  # the evidence
_NOVELTY = 34  # at the last step
_OFFSET = 35  # how far from home an accepted level is
_STEADY_AT = 36
_STEADY_FOR = 37
FEATURES = 38
_BASELINES = FEATURES + FEATURE_COUNT  # three
_REST = 17  # this far after each mean and baseline is what its shift has left over
STATE_END = _BASELINES + 3 + _REST


def start(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", counts: int, accepted: bool) -> None:
    """Start every feature from one level. An accepted level that is far from home is taken for home."""
    level, home = counts << FRACTION_BITS, rule[at + HOME]
    if accepted and _novelty(rule, at + LEVEL_BOUNDS, level - home) > BOUND:
        state[_OFFSET] = level - home
    level = _less_offset(state, level, home)
    baseline = state[_BASELINES + 2]
    for field in range(FEATURES, STATE_END):
        state[field] = 0
    state[WAIT], state[_STEADY_AT], state[_STEADY_FOR] = 1, level, 0
    state[FEATURES + READING], state[FEATURES + SWING] = level, rule[at + USUAL_SWING]
    for scale in range(3):
        state[FEATURES + MEANS + scale] = state[_BASELINES + scale] = level
        state[FEATURES + ROUGHNESS + scale] = rule[at + USUAL_CHANGE]
    novelty = _novelty(rule, at + LEVEL_BOUNDS, level - home)
    if state[_NOVELTY] >= DECISIVE and novelty >= DECISIVE:
        state[_BASELINES + 2] = baseline  # an outage does not make a departure normal
    elif novelty > _START_BOUNDS * BOUND:
        state[_BASELINES + 2] = home + (level - home) // novelty * _START_BOUNDS * BOUND


def weigh(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", counts: int) -> int:
    """Take a reading, and return the channel's evidence."""
    if state[WAIT] > 1:
        state[WAIT] = min(state[WAIT] - 1, rule[at + STRIDE])
        return state[LATEST]
    state[WAIT] = rule[at + STRIDE]
    _update_features(rule, at, state, _less_offset(state, counts << FRACTION_BITS, rule[at + HOME]))
    departure = _departure(rule, at, state)
    if departure < DECISIVE:
        _move_baselines(rule, at, state)
    novelty = max(
        departure,
        _novelty(rule, at + DISTANCE_BOUNDS, state[FEATURES + DISTANCES]),
        _novelty(rule, at + DISTANCE_BOUNDS + 2, state[FEATURES + DISTANCES + 1]),
        _novelty(rule, at + SWING_BOUNDS, state[FEATURES + SWING] - rule[at + USUAL_SWING]),
    )
    # A lone outlier is no event, so novelty counts only as far as it has lasted for two steps.
    lasting = min(novelty, state[_NOVELTY], _MOST_NOVELTY)
    state[_NOVELTY] = novelty
    evidence = rule[at + BASE] + rule[at + NOVELTY_WEIGHT] * max(0, lasting - BOUND)
    place = at + SETTINGS_SIZE
    for _ in range(rule[at + THRESHOLDS]):
        if state[FEATURES + rule[place]] > rule[place + 1]:
            evidence += rule[place + 2]
        place += 3
    state[LATEST] = clip(evidence, EVIDENCE_LIMIT)
    return state[LATEST]


def has_moved(evidence: int, sent: int, step: int) -> bool:
    """Whether evidence is worth a message. Strong evidence decides alone, so it may move further."""
    return abs(evidence - sent) > step + (max(0, min(evidence, sent)) >> 1)


def clip(value: int, bound: int) -> int:
    return max(-bound, min(bound, value))


def _less_offset(state: "MutableSequence[int]", level: int, home: int) -> int:
    if abs(level - home) <= abs(clip(level - state[_OFFSET], VALUE_LIMIT) - home):
        state[_OFFSET] = 0  # the level is back home
    return clip(level - state[_OFFSET], VALUE_LIMIT)


def _update_features(rule: "Sequence[int]", at: int, state: "MutableSequence[int]", level: int) -> None:
    # What goes into a mean is clipped, or one wild reading would linger in it.
    change = min(abs(level - state[FEATURES + READING]), rule[at + CHANGE_CLIP])
    home = rule[at + HOME]
    believed = home + max(-rule[at + MEAN_BELOW], min(rule[at + MEAN_ABOVE], level - home))
    state[FEATURES + READING] = level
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
    swing = min(abs(state[FEATURES + DISTANCES]) >> 1, rule[at + CHANGE_CLIP]) << 1
    _follow(state, FEATURES + SWING, swing - state[FEATURES + SWING], SWING_SHIFT)


def _move_baselines(rule: "Sequence[int]", at: int, state: "MutableSequence[int]") -> None:
    """Each baseline takes a clipped step, or jumps to a level that has been steady for half of its time."""
    mean = state[FEATURES + MEANS]
    if abs(mean - state[_STEADY_AT]) > rule[at + BASELINE_CLIPS] >> 1:
        state[_STEADY_AT], state[_STEADY_FOR] = mean, 0
    else:
        state[_STEADY_FOR] = min(state[_STEADY_FOR] + 1, VALUE_LIMIT)
    for scale in range(3):
        baseline, most = _BASELINES + scale, rule[at + BASELINE_CLIPS + scale]
        distance = state[FEATURES + DISTANCES + scale]
        steady = state[_STEADY_FOR] > 1 << (BASELINE_SHIFTS[scale] - 1)
        if steady and min(abs(distance), abs(mean - state[baseline])) > most:
            state[baseline] = mean
        else:
            _follow(state, baseline, clip(distance, most), BASELINE_SHIFTS[scale])


def _departure(rule: "Sequence[int]", at: int, state: "Sequence[int]") -> int:
    """The novelty of a level that is far from home, and got there faster than normal data does."""
    home, baseline = rule[at + HOME], state[_BASELINES + 2]
    reading, lasting = state[FEATURES + READING], lasting_level(state)
    return max(
        min(
            _novelty(rule, at + SHIFT_BOUNDS, reading - baseline),
            _novelty(rule, at + LEVEL_BOUNDS, reading - home),
        ),
        min(
            _novelty(rule, at + SHIFT_BOUNDS + 2, lasting - baseline),
            _novelty(rule, at + LEVEL_BOUNDS + 2, lasting - home),
        ),
    )


def lasting_level(state: "Sequence[int]") -> int:
    """The slow mean, except that it comes back to the slow baseline as quickly as the reading does."""
    baseline, reading = state[_BASELINES + 2], state[FEATURES + READING]
    return max(min(baseline, reading), min(max(baseline, reading), state[FEATURES + MEANS + 2]))


def _novelty(rule: "Sequence[int]", bounds: int, value: int) -> int:
    bound = rule[bounds + 1] if value > 0 else rule[bounds]
    return abs(value) // bound if bound else 0


def _follow(state: "MutableSequence[int]", field: int, difference: int, shift: int) -> None:
    """Move a mean by a share of a difference. What is left over is kept, so that small ones move it too."""
    rest = state[field + _REST] + difference
    move = rest >> shift
    state[field + _REST] = rest - (move << shift)
    state[field] = clip(state[field] + move, VALUE_LIMIT)
