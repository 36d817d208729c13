"""The options that set limits, for `fit` and `learn`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from review_queue.contract.limits import TaskLimits

Command = TypeVar("Command", bound=Callable[..., Any])


def limit_share(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value <= 1:
        raise click.BadParameter(f"{value:g} is not a share between 0 and 1. Write 5% as 0.05.")
    return value


def _probability(context: click.Context, option: click.Parameter, value: float) -> float:
    if not 0 < value < 1:
        raise click.BadParameter(f"{value:g} is not a share between 0 and 1. Write 95% as 0.95.")
    return value


def _shares_by_label(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, float]:
    shares: dict[str, float] = {}
    for value in values:
        label, _, number = (part.strip() for part in value.rpartition("="))
        try:
            share = float(number if label else "")
        except ValueError:
            raise click.BadParameter(
                f"{value!r} is not a label and a share. Write 10% of the label hate as hate=0.1."
            ) from None
        limit_share(context, option, share)
        if shares.setdefault(label, share) != share:
            raise click.BadParameter(f"{label!r} has two limits. Give it one.")
    return shares


_OPTIONS = (
    click.option(
        "--max-error",
        type=float,
        callback=limit_share,
        help="At most this share of what is accepted may be wrong, as in 0.05. 1 is no limit.",
    ),
    click.option(
        "--max-miss",
        multiple=True,
        metavar="LABEL=R",
        callback=_shares_by_label,
        help="At most this share of a label's texts may be accepted under another label, as in "
        "hate=0.1. It may be given for several labels.",
    ),
    click.option(
        "--confidence",
        default=0.95,
        show_default=True,
        callback=_probability,
        help="The probability with which all limits must hold together.",
    ),
)


def limit_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def limits_from(options: Mapping[str, Any]) -> "TaskLimits":
    """Only what the user gave counts as set."""
    from review_queue.contract.limits import TaskLimits

    source = click.get_current_context().get_parameter_source
    given = [x for x in options if source(x) is not click.core.ParameterSource.DEFAULT]
    return TaskLimits(**{name: options[name] for name in given if name in TaskLimits.model_fields})


guarantee_option = click.option(
    "--require-guarantee/--no-require-guarantee",
    default=None,
    help="Whether a label is final only under a guarantee.  [default: it is]",
)
