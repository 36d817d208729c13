"""The lead's page about the moderators' work."""

import statistics
from collections import defaultdict

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from review_queue.db.models import User
from review_queue.pages.context import chosen_task, database
from review_queue.pages.roles import allow
from review_queue.quality import people, recent
from review_queue.tasks import settings

pages = Blueprint("quality", __name__)


@pages.get("/quality")
@allow("lead")
def index() -> ResponseReturnValue:
    with database().read() as session:
        tasks = settings.all_tasks(session)
        task = chosen_task(session) or next(iter(tasks), None)
        if task is None:
            return render_template("quality.html")
        rows = recent.decisions(session, task)
        standings = people.standings(recent.judgements(task, rows))
        seconds = defaultdict(list)
        for row in rows:
            seconds[row.user_id].append(row.seconds or 0.0)
        return render_template(
            "quality.html",
            task=task,
            tasks=tasks,
            standings=standings,
            names={user.id: user.name for user in session.execute(select(User.id, User.name))},
            seconds={person: statistics.median(each) for person, each in seconds.items()},
            doubts=recent.doubts(
                session, task, rows, {x.person for x in standings if x.stands_out}
            ),
            days=recent.DAYS,
            fewest_people=people.FEWEST_PEOPLE,
        )
