"""The part of a rule that turns a channel's features into evidence, by field name.

`motefuse_node.rule.evidence` runs it. Sizes are in counts with FRACTION_BITS, and evidence is in
1/NAT of a nat.
"""

from itertools import chain
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from motefuse_node.rule.evidence import EVIDENCE_LIMIT, FEATURE_COUNT, MOST_THRESHOLDS, NAT, VALUE_LIMIT

Value = Annotated[int, Meta(ge=-VALUE_LIMIT, le=VALUE_LIMIT)]
Size = Annotated[int, Meta(ge=0, le=VALUE_LIMIT)]
Weight = Annotated[int, Meta(ge=-EVIDENCE_LIMIT, le=EVIDENCE_LIMIT)]
Bounds = tuple[Size, Size]  # a BOUND-th of how far normal data goes down and up, or 0 for no bound
Threshold = tuple[Annotated[int, Meta(ge=0, lt=FEATURE_COUNT)], Value, Weight]


class Evidence(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields are in the order of the firmware's settings. With the defaults the evidence is always 0."""

    stride: Annotated[int, Meta(ge=1, le=VALUE_LIMIT)] = 1  # the ticks in one step of the features
    home: Value = 0  # the usual level in training
    mean_below: Size = VALUE_LIMIT  # a reading counts towards the means as at most this far from home
    mean_above: Size = VALUE_LIMIT
    change_clip: Size = VALUE_LIMIT  # a change counts towards the roughness as at most this
    usual_change: Size = 0
    usual_swing: Size = 0
    baseline_clips: tuple[Size, Size, Size] = (VALUE_LIMIT, VALUE_LIMIT, VALUE_LIMIT)
    novelty_weight: Annotated[int, Meta(ge=0, le=NAT)] = 0  # for each BOUND-th past a bound
    swing_bounds: Bounds = (0, 0)
    distance_bounds: Bounds = (0, 0)
    reading_bounds: Bounds = (0, 0)
    level_bounds: Bounds = (0, 0)
    shift_bounds: Bounds = (0, 0)
    base: Weight = 0  # the evidence with every feature at or below every threshold
    # Each is a feature, a value of it, and the evidence that is added while the feature is above that value.
    thresholds: Annotated[tuple[Threshold, ...], Meta(max_length=MOST_THRESHOLDS)] = ()

    def numbers(self) -> list[int]:
        """The settings and the thresholds, as they follow a rule in the firmware's array."""
        *settings, thresholds = msgspec.structs.astuple(self)
        groups = (one if isinstance(one, tuple) else (one,) for one in settings)
        return list(chain(*groups, [len(thresholds)], *thresholds))
