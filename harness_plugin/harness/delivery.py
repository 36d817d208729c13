"""Where a run's predictions go: a file and the review queue."""

import shlex
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import write_predictions
from harness_plugin.pipeline import queueing


def predictions_path(settings: Settings, output_path: str | None) -> Path | None:
    """The file to write, if any. It is an error now, not after the run, if it cannot be."""
    if settings.predictions:
        path = Path(settings.predictions).expanduser()
    elif output_path:
        given = Path(output_path)
        path = (given.parent if given.suffix == ".json" else given) / _dated_name()
    else:
        return None
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise SecondlookError(
            f"Cannot write the predictions to {path}: {error.strerror}. "
            "Name another file with predictions=FILE."
        ) from None
    return path


def deliver(predictions: Sequence[Prediction], settings: Settings, path: Path | None) -> None:
    """Write the file and fill the queue. Neither may cost the run its results by failing."""
    saved = rescue(predictions, path) if path else None
    try:
        if message := queueing.enqueue(predictions, settings):
            click.echo(message, err=True)
    except SecondlookError as error:
        saved = saved or rescue(predictions, None)
        later = f" Queue it later with: secondlook enqueue {shlex.quote(str(saved))}"
        click.echo(f"Nothing was queued: {error.message}{later if saved else ''}", err=True)


def rescue(predictions: Sequence[Prediction], path: Path | None) -> Path | None:
    """Write to `path` or, failing that, wherever it is possible."""
    for target in (path, Path(_dated_name()), Path(tempfile.gettempdir(), _dated_name())):
        try:
            if target:
                count = write_predictions(target, predictions)
                click.echo(f"Wrote {count:,} predictions to {target}.", err=True)
                return target
        except (SecondlookError, OSError) as error:
            click.echo(str(error), err=True)
    return None


def _dated_name() -> str:
    return f"predictions_{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%f}.jsonl"
