"""Letting a purge reach the replies that served models have left in this machine's caches."""

from collections.abc import Sequence

from sqlalchemy import select, union_all
from sqlalchemy.orm import Session

from harness_plugin.backends import SERVED
from harness_plugin.backends.openai.reply_cache import ReplyCache, cache_path
from harness_plugin.core.label_set import LabelSet
from review_queue.db.models import Item, ItemText, Revision, Setup


def forget_replies(session: Session, item_ids: Sequence[int]) -> None:
    """Call it while the items still have their texts."""
    of_items = select(Item.task_id).where(Item.id.in_(item_ids))
    contents = session.scalars(select(Setup.content).where(Setup.task_id.in_(of_items)))
    served = [content for content in contents if content.get("model") == SERVED]
    named = [content["arguments"].get("cache") for content in served]
    paths = {cache_path(setting) for setting in ("on", *named) if isinstance(setting, str)}
    if not (files := [path for path in paths if path and path.is_file()]):
        return
    stored = (select(x.text, x.fields).where(x.item_id.in_(item_ids)) for x in (ItemText, Revision))
    rows = session.execute(union_all(*stored)).all()
    texts = {row.text for row in rows}
    for label_set in (LabelSet.model_validate(content["label_set"]) for content in served):
        texts.update(label_set.passage(row.text, row.fields) for row in rows)
    for file in files:
        ReplyCache(file).forget(texts, and_unnamed=bool(served))
