"""`bquantal fit`."""

from typing import Any

import click

import bquantal as bq
from bquantal.cli.output import options, output_options, plotted, show
from bquantal.cli.settings import confidence_option, curve_options
from bquantal.lab.journal import Journal, is_journal

_READING = ("level", "responses", "trials", "group", "responded", "decimal", "sheet")


def _asymptote(_: Any, __: Any, text: str | None) -> Any:
    return text if text in (None, "estimate") else click.FLOAT(text)


def _column(_: Any, __: Any, text: str | None) -> Any:
    return False if text == "none" else text


def _curve_of(journal: Journal) -> dict[str, Any]:
    """The link, axis and asymptotes of a test's design."""
    design = next(event["design"] for event in reversed(journal.read()) if "design" in event)
    stored = {name: design.get(name) for name in ("link", "log", "floor", "ceiling")}
    return {name: value for name, value in stored.items() if isinstance(value, str | float | bool)}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--p", "-p", type=float, multiple=True, default=[0.5], help="Repeat for several.")
@curve_options
@confidence_option
@options(
    click.option("--side", type=click.Choice(["both", "lower", "upper"]), default="both"),
    click.option("--firth", is_flag=True, help="Firth's penalised likelihood."),
    click.option("--robust", is_flag=True, help="Model-robust regression (MRR1)."),
    click.option("--bayes", "--bayesian", is_flag=True, help="The posterior, by NUTS."),
    click.option("--floor", callback=_asymptote, help='A number, or "estimate".'),
    click.option("--ceiling", callback=_asymptote, help='A number, or "estimate".'),
    click.option(
        "--absolute",
        is_flag=True,
        help="Read p as a probability, not relative to floor and ceiling.",
    ),
    click.option("--dispersion", type=float, help="1 turns off widening for extra scatter."),
    click.option("--seed", type=int, default=0),
    click.option("--level", help="The column of levels."),
    click.option("--responses", help="The column of responses."),
    click.option("--trials", callback=_column, help='The column of numbers tested, or "none".'),
    click.option("--group", callback=_column, help='The column of groups, or "none".'),
    click.option("--responded", help="The word that marks a response, such as fail."),
    click.option("--decimal", type=click.Choice([".", ","])),
    click.option("--sheet", help="The sheet of a workbook."),
)
@output_options
def fit(
    file: str,
    p: tuple[float, ...],
    confidence: float,
    side: str,
    firth: bool,
    robust: bool,
    bayes: bool,
    absolute: bool,
    seed: int,
    **rest: Any,
) -> None:
    """Estimate L_p from a CSV or TSV file, a workbook or a journal."""
    data = bq.read(file, **{name: rest.pop(name) for name in _READING})
    model = {name: rest.pop(name) for name in ("link", "log", "dispersion", "floor", "ceiling")}
    model = {name: value for name, value in model.items() if value is not None}
    if is_journal(file):
        model = _curve_of(Journal(file)) | {
            name: value for name, value in model.items() if value is not False
        }
    if firth and (robust or bayes):
        raise click.UsageError("--firth cannot be combined with --robust or --bayes.")
    if robust and {"floor", "ceiling"} & set(model):
        raise click.UsageError("--robust takes no --floor or --ceiling.")
    lines = []
    if not bayes:
        try:
            result = (
                bq.mrr1(data, **model)
                if robust
                else bq.fit(data, method="firth" if firth else "mle", **model)
            )
        except bq.FitError as error:
            if firth or not str(error).startswith("No maximum"):
                raise
            lines = [
                str(error).split(". ")[0] + ".",
                "The answer below is Bayesian, and depends on a weak default prior.",
            ]
        else:
            asked = {} if robust else {"absolute": absolute}
            table = result.quantile(p, confidence, side=side, **asked)
            unreached = [
                f"The curve does not reach p = {each:g} within the tested levels."
                for each in table.attrs.get("unreached", [])
            ]
            show(
                result.describe() + unreached,
                table,
                plotted(result, p=p, confidence=confidence),
                **rest,
            )
            return
    result = bq.posterior(
        data, p, robust=robust, absolute=absolute, seed=seed, pointwise=robust, **model
    )
    summary = bq.summary(result, confidence, side=side)
    show(lines + summary.describe(), summary.table, plotted(result, confidence=confidence), **rest)
