"""Sellke's "Repeated-MLE procedures for stochastic approximation": five figures and its claims.

Saves sellke.png. `--quick` draws only that.
"""

import sys

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize, special

import bquantal as bq
from bquantal.designs import RepeatedMLE, RobbinsMonro

FAKE = bq.FakeData([0, 0], [1, 0])


def rule(name, slope=0.25, prior=FAKE):
    if name == "RM":
        return RobbinsMonro(slope=slope, prior=prior)
    return RepeatedMLE(link=name, scale=bq.matched_scale(name, slope), prior=prior)


def after(design, responses, levels=None):
    test = bq.Experiment(design)
    for run, response in enumerate(responses):
        test.tell(response, None if levels is None else levels[run])
    return test


def figures():
    figure, axes = plt.subplot_mosaic("AABBCC;DDEEEE", figsize=(11, 6.5), layout="constrained")
    t = np.linspace(-2, 2, 401)
    panels = {
        "A": ("Figure 1. Logit", bq.Scores("logit", scale=bq.matched_scale("logit", 1))),
        "B": ("Figure 2. Probit", bq.Scores("probit", scale=bq.matched_scale("probit", 1))),
        "C": ("Figure 3. RM(1)", bq.LinearScores(slope=1)),
        "D": ("Figure 4. Cauchy", bq.Scores("cauchit", scale=bq.matched_scale("cauchit", 1))),
    }
    for key, (title, scores) in panels.items():
        axes[key].plot(
            t, np.transpose(jax.jit(lambda s=scores: (s.r(t), s.q(t)))()), label=["r(t)", "q(t)"]
        )
        axes[key].set(title=title, xlabel="t", ylim=(-2, 2))

    test, a = after(RepeatedMLE(location=0, scale=1), [0, 1, 0, 1, 0]), np.linspace(-3, 4, 401)
    for runs in (5, 6):
        axes["E"].plot(a, jax.jit(bq.Scores().S)(a, test.data), label=f"S after {runs} runs")
        axes["E"].plot(test.ask(), 0, "ko")
        axes["E"].annotate(
            f"$x_{runs + 1}$",
            (test.ask(), 0),
            (8 if runs == 5 else -16, -14 if runs == 5 else 8),
            textcoords="offset points",
        )
        test.tell(1)
    axes["E"].set(title="Figure 5. The logit rule: a response adds r to S", xlabel="a")
    for ax in axes.values():
        ax.axhline(0, color="0.7", linewidth=0.8)
        ax.legend(frameon=False)
    figure.savefig("sellke.png", dpi=120)


def escape():
    print("Observations until the level passes 10, when none responds:")
    for slope in (0.25, 1):
        for name in ("logit", "probit", "RM"):
            test = after(rule(name, slope), [])
            while test.ask() <= 10 and len(test) < 1000:
                test.tell(0)
            needed, steps = len(test), np.diff(test.data.level)[:3].round(6)
            if test.ask() <= 10:
                # RM's level after n observations is (H(n + 2) - 3/2) / (2 * slope).
                harmonic = 1.5 + 20 * slope - np.euler_gamma
                needed = int(
                    np.ceil(
                        optimize.brentq(lambda n, h=harmonic: special.digamma(n + 3) - h, 1, 1e12)
                    )
                )
            print(f"  {name:7} slope {slope:<5} first steps {steps} {needed:>14,}")


def influence():
    print("The estimate when one non-response at 2, 20 or 200 joins 5 responses in 10 at 0:")
    for name in ("logit", "probit", "cauchit"):
        design = rule(name, prior=bq.FakeData([0], [5], 10))
        print(f"  {name:8}", np.round([after(design, [0], [far]).ask() for far in (2, 20, 200)], 3))


def against(name, truth):
    return bq.simulate(rule(name), truth, 768, 128, paths=True, chunk_size=64, progress=False)


def flat(level):
    return 0.3


def jumping(level):
    return jnp.select([level < -1, level < 2, level < 4], [0.05, 0.25, 0.7], 0.95)


def wavy(level):
    return 0.5 + 0.3 * jnp.tanh(level - 2) * (1 + 0.6 * jnp.sin(3 * (level - 2)))


def limits():
    print("When 30% respond at any level, the median level grows by this much times ln(n):")
    for name in ("cauchit", "logit", "probit", "RM"):
        early, late = np.median(against(name, flat).levels[:, [191, 767]], axis=0)
        print(f"  {name:8} {(late - early) / np.log(4):.2f}")
    print("The logit rule's RMSE after 48, 192 and 768 runs, where L50 = 2:")
    for truth in (jumping, wavy):
        errors = against("logit", truth).levels[:, [47, 191, 767]] - 2
        print(f"  {truth.__name__:8}", np.sqrt(np.mean(errors**2, axis=0)).round(3))
    variance = bq.simulate(rule("logit"), bq.Curve(), 380, 2000, progress=False).estimate.var()
    print(f"At the matched slope, n * variance is {380 * variance:.2f}; p(1 - p) / F'^2 is 4.")


figures()
print("Saved sellke.png")
if "--quick" not in sys.argv:
    escape()
    influence()
    limits()
