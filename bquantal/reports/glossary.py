"""The methods in plain words. A report explains the terms that its own tables use."""

import re

from bquantal.reports.page import Block, Facts, Section, Table, Text

# Each term, with its heading and its meaning.
_TERMS = {
    "maximum likelihood": (
        "Maximum likelihood",
        "The estimate is from the curve under which the outcomes that were seen are most probable.",
    ),
    "Firth": (
        "Firth's penalised likelihood",
        "Maximum likelihood with the Jeffreys penalty. It lessens the bias of a small sample, and "
        "gives an estimate even where responses and non-responses do not overlap.",
    ),
    "design's own estimate": (
        "The design's own estimate",
        "The level at which the design itself would aim after the last run.",
    ),
    "posterior median": (
        "Posterior median",
        "A prior says which curves were plausible before the data, and the data update it to the "
        "posterior. The estimate has half of the posterior on each side.",
    ),
    "averaged": (
        "Average over links",
        "Each link is fitted, and weighted by how well it fits. The limits allow for doubt about "
        "which of these links is right, but not for a curve unlike all of them.",
    ),
    "MRR1": (
        "Model-robust fit (MRR1)",
        "The model's curve is mixed with a local fit that assumes no shape, in the proportion that "
        "best predicts trials that were left out. A large share for the local fit is evidence "
        "against the model. The check reaches only as far as the tested levels, and few trials "
        "give it little power.",
    ),
    "local": (
        "Local fit",
        "A small logistic curve is fitted near each level, so no shape is assumed for the whole.",
    ),
    "Spearman": (
        "Spearman-Karber",
        "The mean threshold under the polygon through the shares that responded, less any trim of "
        "each tail. It is L50 if the thresholds are symmetric. No curve is fitted.",
    ),
    "isotonic": (
        "Centred isotonic regression",
        "Neighbouring levels are pooled until the shares never turn back, and L_p is read between "
        "them. It assumes only that the curve is monotone.",
    ),
    "Dixon": (
        "Dixon and Mood",
        "The mean and standard deviation of normal thresholds, from the counts of the rarer "
        "outcome on the steps of an up-and-down test.",
    ),
    "reversals": (
        "Mean of reversals",
        "The mean of the levels at which the staircase changed direction.",
    ),
    "mixed mean": (
        "Mixed mean",
        "The mean of equal numbers of the lowest levels with a response and the highest without.",
    ),
    "calibrated": (
        "Calibrated limits",
        "A sequential test crowds its levels where it believes the curve to be, so the usual "
        "limits come out too narrow. These are likelihood-ratio limits whose cutoffs were found "
        "by simulating the test's design on thousands of curves, with a fixed seed. If the link "
        "is right, they miss at about the stated rate or less.",
    ),
    "uncalibrated": (
        "Uncalibrated limits",
        "They do not allow for the levels having followed the responses, and may miss more often "
        "than their confidence says.",
    ),
    "profile": (
        "Profile limits",
        "They enclose each value that a likelihood-ratio test does not reject, with the other "
        "parameters at their best for that value.",
    ),
    "r*": (
        "r* limits",
        "Profile-likelihood limits with a correction for a small sample, which brings the miss "
        "rate on each side nearer to the stated one.",
    ),
    "Fieller": (
        "Fieller's limits",
        "Limits for a ratio of two estimates that are each close to normal.",
    ),
    "delta": (
        "Delta-method limits",
        "The estimate, plus or minus a multiple of its standard error, on a suitable scale.",
    ),
    "pointwise": (
        "Pointwise limits",
        "They enclose the levels at which the band about the curve includes p.",
    ),
    "credible": (
        "Credible limits",
        "They hold the stated share of the posterior, and so depend on the prior.",
    ),
    "exact": (
        "Exact limits",
        "Clopper and Pearson's binomial limits. They assume independent trials and no curve, and "
        "hold at least as often as stated.",
    ),
}
_LINKS = {
    "probit": "the normal distribution function, so the location is the mean threshold and the "
    "scale is the standard deviation",
    "logit": "the logistic distribution function, so the location is the median threshold and the "
    "standard deviation is 1.81 scales",
    "cloglog": "1 - exp(-exp(z)), which has a long lower tail; 63% respond at the location",
    "loglog": "exp(-exp(-z)), which has a long upper tail; 37% respond at the location",
    "cauchit": "the Cauchy distribution function, which has very heavy tails",
}
LEVELS = Text(
    "Each trial either responds or does not, and trials are taken to be independent. L_p is the "
    "level at which a share p responds: L50 for one half, L99.9 for 999 in 1,000. A limit of "
    "\N{INFINITY}, or of 0 for a fit in the logarithm, means that the data leave that side open."
)
FORMULAS = Text(
    "The location and the logarithm of the scale follow the formulas in the covariates. A "
    "coefficient of the location is how far the threshold moves, in the units of the level or of "
    "its logarithm. A covariate that a table does not vary is held at its mean."
)


def curve_in_words(link: str, log: bool, has_asymptotes: bool) -> Text:
    z = "(ln level - ln location) / scale" if log else "(level - location) / scale"
    chance = "floor + (ceiling - floor) \N{MULTIPLICATION SIGN} " * has_asymptotes + f"G({z})"
    meaning = _LINKS.get(link, "a function that the user supplied")
    in_logs = " That holds for the logarithms of the thresholds, with the scale in ln units."
    return Text(
        f"In the model, the chance of a response is {chance}. G is the {link} link: {meaning}."
        + in_logs * (log and link in ("probit", "logit"))
        + " Beyond the tested levels, the answer rests on this shape, which the data cannot check."
    )


def method_section(opening: list[Block], sections: list[Section], *also: str) -> Section:
    """`opening` says what was assumed. `also` are terms that no table names."""
    tables = (block for section in sections for block in section.blocks)
    used = " ".join(
        [
            *also,
            *(term for each in sections for term in each.terms),
            *(table.method for table in tables if isinstance(table, Table)),
        ]
    )
    terms = [
        entry
        for term, entry in _TERMS.items()
        if re.search(rf"(?<!\w){re.escape(term)}(?!\w)", used, re.IGNORECASE)
    ]
    return Section("Method", opening + [Facts(terms, are_definitions=True)] * bool(terms))
