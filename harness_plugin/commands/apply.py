"""`secondlook apply`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness_plugin.core.errors import SecondlookError

if TYPE_CHECKING:
    from harness_plugin.core.records import Prediction

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("calibrator", type=_FILE)
@click.argument("predictions", type=_FILE)
@click.option("--out", required=True, type=_FILE, help="The predictions file to write.")
@click.option(
    "--review-rate",
    type=float,
    help="The least confident share to review where the calibrator has no threshold."
    "  [default: 0.1]",
)
@click.option(
    "--audit-rate",
    type=float,
    help="The share to review at random.  [default: that of the run, else 0.02]",
)
@click.option(
    "--carry-calidist",
    is_flag=True,
    help="For a task that the calibrator was not fitted on, use another task's CaliDist.",
)
def apply(
    calibrator: Path,
    predictions: Path,
    out: Path,
    review_rate: float | None,
    audit_rate: float | None,
    carry_calidist: bool,
) -> None:
    """Answer and route stored predictions again with a calibrator. No model is loaded."""
    from harness_plugin.calibration.calibrator import Calibrator
    from harness_plugin.calibration.fit_summary import left_out_lines
    from harness_plugin.calibration.predicting import calibrate_stream
    from harness_plugin.core.settings import Settings
    from harness_plugin.files.predictions_file import (
        read_predictions,
        rereadable,
        write_predictions,
    )

    loaded = Calibrator.load(calibrator)
    if out.exists() and out.samefile(calibrator):
        raise SecondlookError(f"--out would overwrite the calibrator {out}. Name another file.")
    if audit_rate is None:
        # Another rate would drop texts from the audit sample, and close their items.
        stored = (p.review_probability for p in read_predictions(rereadable(predictions)))
        audit_rate = next((rate for rate in stored if rate is not None and rate < 1), None)
    rates = {"review_rate": review_rate, "audit_rate": audit_rate}
    given = {name: rate for name, rate in rates.items() if rate is not None}
    settings, _ = Settings.take({"carry_calidist": carry_calidist, **given})
    routed, left_out = calibrate_stream(predictions, settings, loaded)
    if not left_out:
        raise SecondlookError(f"{predictions} has no predictions in it.")
    reasons: defaultdict[str, Counter[str | None]] = defaultdict(Counter)

    def counted() -> Iterator["Prediction"]:
        for prediction in routed:
            reasons[prediction.task][prediction.reason] += 1
            yield prediction

    write_predictions(out, counted())
    for task, counts in sorted(reasons.items()):
        why = ", ".join(f"{n:,} {reason}" for reason, n in counts.most_common() if reason)
        accepted, total = counts[None], counts.total()
        click.echo(
            f"{task}: {accepted:,} of {total:,} accepted ({accepted / total:.1%}), "
            f"{total - accepted:,} to review" + (f" ({why})." if why else ".")
        )
        for line in left_out_lines(left_out[task]):
            click.echo(f"  {line}")
    click.echo(f"Wrote {out}. `secondlook enqueue {out}` brings the queue up to date.")
