"""The true curves that `simulate`, `compare` and `plan` run designs against."""

from typing import Any

import click

import bquantal as bq
from bquantal.cli.given import Given

_OF_ONE_CURVE = ("true_location", "true_scale")


def truths(design: Any, given: Given) -> dict[str, Any]:
    """By name: one for each --true-link. What the options leave out is the design's guess."""
    given.excludes("true_part", *_OF_ONE_CURVE)
    given.excludes(
        "true_shatter_gap", *_OF_ONE_CURVE, "true_part", "true_link", "true_floor", "true_ceiling"
    )
    given.needs("measured", "noise")
    if numbers := given.value("true_shatter_gap"):
        found = {"shatter gap": bq.ShatterGap(*zip(numbers[::2], numbers[1::2], strict=True))}
    else:
        links = given.value("true_link", design.guess.link)
        found = dict(_curve(design, x, given) for x in (links if type(links) is list else [links]))
    return dict(_disturbed(name, truth, design.guess.log, given) for name, truth in found.items())


def _curve(design: Any, link: Any, given: Given) -> tuple[str, Any]:
    shared = {"log": design.guess.log}
    for end in ("floor", "ceiling"):
        shared[end] = given.value(f"true_{end}", getattr(design, end, None))
        if shared[end] == "estimate":
            raise click.UsageError(f"The true curve needs a number: give --true-{end}.")
    name = bq.as_link(link).name
    if parts := given.value("true_part"):
        curves = [bq.Curve(link, location, scale, **shared) for location, scale, _ in parts]
        return f"{name} mixture", bq.truths.Mixture(curves, [share for *_, share in parts])
    location = given.value("true_location", design.guess.location)
    scale = given.value("true_scale", design.guess.scale)
    return f"{name}({location:g}, {scale:g})", bq.Curve(link, location, scale, **shared)


def _disturbed(name: str, truth: Any, log: bool, given: Given) -> tuple[str, Any]:
    if (power := given.value("true_power")) is not None:
        name, truth = f"{name}^{power:g}", bq.truths.Skewed(truth, power)
    if (spread := given.value("noise")) is not None:
        truth = bq.truths.Noisy(truth, spread, log=log, **given.take("measured"))
        name = f"{name}, noise {spread:g}"
    return name, truth
