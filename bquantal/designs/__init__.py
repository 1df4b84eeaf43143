"""Sequential designs: rules for the next level to test."""

from bquantal.designs.base import Design, DesignProtocol
from bquantal.designs.bayesian import Bayesian
from bquantal.designs.repeated_mle import AdaptiveMLE, RepeatedMLE
from bquantal.designs.robbins_monro import RobbinsMonro

__all__ = ["AdaptiveMLE", "Bayesian", "Design", "DesignProtocol", "RepeatedMLE", "RobbinsMonro"]
