"""`secondlook calibrators`."""

import click

from review_queue.commands.labels import task_option
from review_queue.commands.shared import db_option, echo_table, reading, writing
from review_queue.wording import percent


@click.group()
def calibrators() -> None:
    """List the calibrators that `learn` has made, or go back to one."""


@calibrators.command("list")
@task_option
@db_option
def list_calibrators(task: str | None, db: str | None) -> None:
    """List a task's calibrators, newest first."""
    from review_queue.calibrators import history
    from review_queue.db.columns import stamp
    from review_queue.db.models import Learning
    from review_queue.labels.listing import chosen_task

    with reading(db) as session:
        found = chosen_task(session, task)
        learning = session.get(Learning, found.id) or Learning()
        in_force = "chosen by a lead" if learning.pinned else "yes"
        rows = [
            (
                *(
                    x.digest,
                    stamp(x.created_at),
                    f"{x.labels:,}",
                    percent(x.accepted_share, 0),
                ),
                in_force if x.digest == learning.calibrator else "ended" * (x.state == "ended"),
            )
            for x in history.calibrators_of(session, found.id)
        ]
    if rows:
        echo_table(("calibrator", "made", "labels", "accepts", "in force"), *rows)
    else:
        click.echo("This task has no calibrator yet. `secondlook learn` makes one.")


@calibrators.command()
@click.argument("calibrator")
@task_option
@db_option
def use(calibrator: str, task: str | None, db: str | None) -> None:
    """Go back to CALIBRATOR, and keep it. With `newest`, let `learn` choose again."""
    from review_queue.calibrators import history
    from review_queue.labels.listing import chosen_task

    with writing(db) as session:
        task_id = chosen_task(session, task).id
        if calibrator == "newest":
            history.follow_newest(session, task_id)
            said = "`learn` chooses the calibrator again."
        else:
            history.go_back(session, task_id, calibrator)
            said = f"Texts that are not final yet will go by {calibrator}, and the proof goes on."
    click.echo(f"{said} The next `secondlook learn`, or a worker, routes them again.")
