"""Running a bundle for real, faster than real time, and comparing it with the trainer's replay."""

from motefuse_deploy.rehearsal.lockstep import rehearse
from motefuse_deploy.rehearsal.result import Rehearsal

__all__ = ["Rehearsal", "rehearse"]
