"""What the hints add to `fused`, on a labelled run that has them.

python -m benchmarks.hints PREDICTIONS.jsonl

The run is cross-fitted twice: as it is, and with the answers under hints taken out of its evidence.
"""

import click

from harness_plugin import Prediction, read_predictions
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.settings import Settings
from harness_plugin.metrics import figures


def without_hints(line: Prediction) -> Prediction:
    evidence = line.evidence and line.evidence.model_copy(update={"distracted": None})
    return line.model_copy(update={"evidence": evidence})


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
def main(file: str) -> None:
    lines = list(read_predictions(file))
    for name, run in (("With hints", lines), ("Without", list(map(without_hints, lines)))):
        values = figures(predict(run, Settings()).predictions).values
        aurc, error = values["aurc,fused"], values["aurc_stderr,fused"]
        click.echo(f"{name}: AURC {aurc:.4f}, with a standard error of {error:.4f}.")


if __name__ == "__main__":
    main()
