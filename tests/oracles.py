"""Independent calculations, in SciPy, that tests compare with."""

import numpy as np
from scipy import optimize, stats

LINKS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "cauchit": stats.cauchy,
}


def loglik(link, z, responses, trials=1):
    """Without the binomial coefficient; sums over the last axis."""
    responses, misses = np.asarray(responses), np.asarray(trials) - np.asarray(responses)
    with np.errstate(all="ignore"):
        hits = np.where(responses > 0, responses * LINKS[link].logcdf(z), 0)
        return (hits + np.where(misses > 0, misses * LINKS[link].logsf(z), 0)).sum(axis=-1)


def grid_maximum(function, grid):
    """The global maximum (place, value) of a function vectorised over a column."""
    best = np.clip(np.argmax(function(grid[:, None])), 1, len(grid) - 2)
    found = optimize.minimize_scalar(
        lambda x: -function(np.array([x])),
        bounds=grid[[best - 1, best + 1]],
        options={"xatol": 1e-11},
    )
    return found.x, -found.fun


def location_mle(link, level, responses, trials=1, scale=1.0):
    level = np.asarray(level, float)
    grid = np.linspace(level.min() - 15 * scale, level.max() + 15 * scale, 4001)
    return grid_maximum(lambda at: loglik(link, (level - at) / scale, responses, trials), grid)[0]


def profile(link, level, responses, trials, p, candidate):
    """The highest log-likelihood of a curve with L_p = candidate."""
    offset, z_p = np.asarray(level) - candidate, LINKS[link].ppf(p)
    slopes = np.sinh(np.linspace(-16, 16, 6001)) / (100 * np.ptp(level))
    return grid_maximum(lambda b: loglik(link, z_p + b * offset, responses, trials), slopes)[1]


def posterior_levels(link, data, log_prior, p, locations, scales):
    """L_p at each node of a dense grid, sorted, with the posterior's distribution function."""
    location, scale = (grid.ravel() for grid in np.meshgrid(locations, scales))
    z = (data.level - location[:, None]) / scale[:, None]
    log_mass = loglik(link, z, data.responses, data.trials) + log_prior(location, abs(scale))
    mass = (
        np.exp(log_mass - log_mass.max())
        * np.abs(np.outer(np.gradient(scales), np.gradient(locations))).ravel()
    )
    levels = location + LINKS[link].ppf(p) * scale
    order = np.argsort(levels)
    return levels[order], (mass[order].cumsum() - mass[order] / 2) / mass.sum()


def normal_prior(location, scale):
    return stats.norm.logpdf(location, 10, 2) + stats.lognorm.logpdf(scale, 0.5)
