"""`bq.plot`. matplotlib is imported on first use."""

from typing import Any


def plot(result: Any, ax: Any = None, *, legend: str | None = None, **options: Any) -> Any:
    """Draw any result, or data, a curve or a prior, and return the matplotlib axes.

    An option that does not apply to the result is refused. The manual's page on plots lists them.

    Args:
        ax: Axes of your own to draw on. By default a new figure is made.
        legend: "right", "below", "inside" or "none". The default is "right", or "inside" if your
            own figure has no layout engine to make room.
        options: Those of the result's table, such as `p`, `confidence`, `side` and `at`, or the
            `upper` and `lower` of `bq.bounds`. `scale="probability"` draws on the link's scale,
            and `against` names a covariate, or "group", against which to draw L_p. For a test,
            `show` is "runs" or "curve".
    """
    from bquantal.plots.figure import draw

    return draw(result, ax, legend, options)
