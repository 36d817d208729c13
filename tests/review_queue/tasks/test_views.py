from sqlalchemy import select

from review_queue.db.models import Guidelines, Task
from tests.review_queue.support import line


def test_editing_a_task_keeps_every_version_and_notices_another_editor(site):
    site.queue.add(line(guidelines="First"))
    lena = site.lead()
    form = lena.form("/tasks/1") | {"decisions": 2, "labels": "several"}
    assert lena.post("/tasks/1", data=form | {"guidelines": "Second"}).status_code == 303
    clash = lena.post("/tasks/1", data=form | {"guidelines": "Mine", "decisions": 3})
    assert "changed while you edited" in clash.text
    assert ">Mine</textarea>" in clash.text
    assert "from 1 to 9" in lena.post("/tasks/1", data=form | {"version": 2, "decisions": 0}).text
    assert site.queue.all(select(Guidelines.text).order_by(Guidelines.id)) == ["First", "Second"]
    (task,) = site.queue.all(select(Task))
    assert (task.decisions_needed, task.multi_label, task.show_guess) == (2, True, False)
    assert 'type="checkbox" name="label"' in lena.get("/review").text
