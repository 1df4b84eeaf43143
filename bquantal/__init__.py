"""Quantal (go/no-go) experiments: which level to try next, and where L_p lies."""

from bquantal import designs
from bquantal.bayes.belief import Belief
from bquantal.bayes.conversions import Prior
from bquantal.bayes.posterior import numpyro_model, posterior
from bquantal.bayes.summary import summary
from bquantal.core.curves import Curve
from bquantal.core.data import Data, FakeData
from bquantal.core.errors import BquantalError, FitError, InputError, JournalError, SamplingWarning
from bquantal.core.likelihood import log_likelihood
from bquantal.core.links import Link
from bquantal.core.links import as_link as link
from bquantal.core.newton import Solution, find_root, maximize
from bquantal.core.scores import LinearScores, Scores, matched_scale
from bquantal.designs.stopping import Stop
from bquantal.fitting.fit import fit
from bquantal.fitting.grouped import GroupedFit
from bquantal.fitting.result import Fit
from bquantal.lab.experiment import Experiment
from bquantal.lab.reading import read
from bquantal.studies.compare import Study, compare
from bquantal.studies.simulate import Simulation, simulate

__version__ = "0.1.0"

__all__ = [
    "Belief",
    "BquantalError",
    "Curve",
    "Data",
    "Experiment",
    "FakeData",
    "Fit",
    "FitError",
    "GroupedFit",
    "InputError",
    "JournalError",
    "LinearScores",
    "Link",
    "Prior",
    "SamplingWarning",
    "Scores",
    "Simulation",
    "Solution",
    "Stop",
    "Study",
    "compare",
    "designs",
    "find_root",
    "fit",
    "link",
    "log_likelihood",
    "matched_scale",
    "maximize",
    "numpyro_model",
    "posterior",
    "read",
    "simulate",
    "summary",
]
