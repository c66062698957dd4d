"""One row an example, with its scores side by side: what fits and evaluations read."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from line_tracking.store.collections import Collection
from line_tracking.store.generations import OF_ITS_EXAMPLE
from line_tracking.store.schema import examples, generations, scores
from line_tracking.store.scores import StoredScorer
from line_tracking.store.transaction import frugally, to_arrow


def read(connection: sa.Connection, collection: Collection, scorers: Sequence[StoredScorer], ids: bool) -> pa.Table:
    """Sorted by id: `train`, `group` (a hash, or NULL), `length`, `example`, and a column named by each scorer's id."""
    greedy = (generations.c.collection_id == collection.id) & (generations.c.sample == 0)
    group = sa.func.md5_number_lower(examples.c.group)
    columns: list[Any] = [(examples.c.split == "train").label("train"), group.label("group"), generations.c.length]
    query = sa.select(*columns, *[examples.c.example] * ids).join_from(examples, generations, OF_ITS_EXAMPLE)
    table = _by_id(connection, query.where(greedy))
    # A query for each, since every join in one query holds its own copy of the ids.
    for scorer in scorers:
        own = sa.select(scores.c.example, scores.c.value).where(scores.c.scorer_id == scorer.id).subquery()
        query = sa.select(own.c.value).outerjoin_from(generations, own, own.c.example == generations.c.example)
        table = table.append_column(str(scorer.id), _by_id(connection, query.where(greedy))["value"])
    return table


def _by_id(connection: sa.Connection, query: sa.Select[Any]) -> pa.Table:
    return frugally(connection, lambda: to_arrow(connection, query.order_by(generations.c.example)))
