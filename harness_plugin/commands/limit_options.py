"""The options that set limits, for `fit` and `learn`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from harness_plugin.calibration.limits import Limits

Command = TypeVar("Command", bound=Callable[..., Any])


def _open_share(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < 1:
        raise click.BadParameter(f"{value:g} is not a share between 0 and 1. Write 5% as 0.05.")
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
        _open_share(context, option, share)
        if shares.setdefault(label, share) != share:
            raise click.BadParameter(f"{label!r} has two limits. Give it one.")
    return shares


_OPTIONS = (
    click.option(
        "--max-error",
        type=float,
        callback=_open_share,
        help="At most this share of what is accepted may be wrong, as in 0.05.",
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
        callback=_open_share,
        help="The probability with which all limits must hold together.",
    ),
)


def limit_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def limits_from(options: Mapping[str, Any]) -> "Limits":
    """The limits that were given. The confidence counts as set only where the user set it."""
    from harness_plugin.calibration.limits import Limits

    source = click.get_current_context().get_parameter_source("confidence")
    sure = [] if source is click.core.ParameterSource.DEFAULT else ["confidence"]
    return Limits(**{name: options[name] for name in ("max_error", "max_miss", *sure)})
