"""What holds for every command: how its words are checked, and how its help is laid out."""

from collections import Counter
from itertools import pairwise
from typing import Any

import click

from bquantal.cli.options import SECTIONS


class Command(click.Command):
    """One with so many options that its help has headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[Any]] = {title: [] for title in [*SECTIONS, "Options"]}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                sections[getattr(each, "section", "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)


class Group(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            words = _with_negations(command, words)
            _refuse_repeats(command, words, click.Context(command, ctx, name))
        return name, command, words


def _with_negations(command: click.Command, words: list[str]) -> list[str]:
    """Advice spells False as `none`, so `--shrink none` is `--no-shrink`."""
    negations = {each.opts[0]: each.secondary_opts for each in command.params}
    words = list(words)
    for place, (flag, value) in reversed(list(enumerate(pairwise(words)))):
        if value == "none" and negations.get(flag):
            words[place : place + 2] = negations[flag]
    return words


def _refuse_repeats(command: click.Command, words: list[str], context: click.Context) -> None:
    """click would keep the last value, and drop the others in silence."""
    *_, met = command.make_parser(context).parse_args(list(words))
    for each, count in Counter(met).items():
        if count > 1 and not each.multiple:
            raise click.UsageError(f"{each.opts[0]} is given {count} times, but takes one value.")
