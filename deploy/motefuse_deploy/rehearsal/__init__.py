"""Run a bundle on real nodes, broker and head, faster than real time, and compare with `predict`."""

from motefuse_deploy.rehearsal.lockstep import rehearse
from motefuse_deploy.rehearsal.result import Rehearsal

__all__ = ["Rehearsal", "rehearse"]
