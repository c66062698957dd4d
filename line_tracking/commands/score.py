"""Score what has no score yet, from stored generations, committing as it goes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from line_tracking.defaults import FITTED_MEASURES
from line_tracking.errors import LineError
from line_tracking.execution.asking import pinned_for
from line_tracking.execution.pairs import StoredPairs, judging
from line_tracking.execution.train_states import with_train_states
from line_tracking.execution.workers import Runner, workers
from line_tracking.home import Home
from line_tracking.progress import progress, say
from line_tracking.scoring import staleness
from line_tracking.scoring.computing import opened, score_outputs
from line_tracking.scoring.inputs import COLUMN_WORDS, Outputs
from line_tracking.scoring.metrics.label_agreement import agreement_with_labels
from line_tracking.scoring.models import EngineModel, PinnedPairModel
from line_tracking.scoring.pinning import pin, pin_scorers
from line_tracking.scoring.registry import SCORERS, find_scorers, parts_of
from line_tracking.scoring.scorers import PinnedScorer, Scorer
from line_tracking.scoring.sharing import with_stored_models
from line_tracking.scoring.train_states import TRAIN_STATES
from line_tracking.specs.reading import read_assignments
from line_tracking.specs.settings import Runtime, ScorerSettings, ScoringSettings
from line_tracking.store import collections, counts, generations, others, scores, signatures
from line_tracking.store.collections import Collection
from line_tracking.store.database import Store
from line_tracking.store.scores import IMPORTED, StoredScorer

# Output tokens between two commits. A measure with a model may run it once for each of them.
CHUNK_TOKENS = {"plain": 4_000_000, "plug-in": 200_000, "measure": 1_000, "pairs": 2_000, "metric": 8_000}
MANY_ROWS = 50_000
USUAL_MEASURES = ("msp", "ppl", "mte", "mcse", "mcnse", "lsrl")  # the paper's, less the one that needs a model
REMEDIES = {
    "text": "no output texts. Import them with --map output=COLUMN",
    "source": "no sources. Give the data a source column",
    "prompt": "no prompts. Import them with --map prompt=COLUMN",
    "reference": "no references. Give the data a reference column, or add labels with `line attach`",
    "finish_reason": "no finish reasons. Import them with --map finish_reason=COLUMN",
}


def score_collections(
    home: Home,
    patterns: Sequence[str],
    measures: Sequence[str],
    metrics: Sequence[str],
    assignments: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """With no measure or metric named, score those of the usual measures that the rows allow."""
    store, settings = Store(home.database), read_assignments(ScoringSettings, assignments)
    fitted = [name for name in measures if set(parts_of(name)) & set(FITTED_MEASURES)]
    for name in fitted:
        say(f"{name} is fitted, and needs no scoring. Give it to `line prr` or `line fit` as it is.")
    named = find_scorers([name for name in measures if name not in fitted], metrics)
    if fitted and not named:
        return []
    with store.reading() as connection:
        matched = collections.matching(connection, patterns)
        chosen = {collection.name: named or _possible_measures(connection, collection) for collection in matched}
        stored = [
            holder for collection in matched for holder in scores.scorers_of(connection, collection, "measure").values()
        ]
    scorer_settings = with_stored_models(named, settings.scorers, stored)
    distinct = {scorer.name: scorer for scorers in chosen.values() for scorer in scorers}
    pinned = dict(zip(distinct, pin_scorers(distinct.values(), scorer_settings, settings.runtime), strict=True))
    jobs = [(name, [pinned[scorer.name] for scorer in scorers]) for name, scorers in chosen.items()]
    return score(store, jobs, all_must_score=bool(named))


def update_older_scores(store: Store, names: Iterable[str], measures: Sequence[str]) -> None:
    """Bring these built-in measures up to date, in those of the collections where other code scored them."""
    jobs = []
    pinned_measures = [pin(SCORERS[measure], ScorerSettings(), Runtime()) for measure in measures]
    with store.reading() as connection:
        for collection, pinned in product(collections.matching(connection, list(names)), pinned_measures):
            holder = scores.scorers_of(connection, collection, "measure").get(pinned.scorer.name)
            is_older = holder is not None and holder.signature != pinned.signature
            if is_older and _obstacle(connection, collection, pinned.scorer) is None:
                jobs.append((collection.name, [pinned]))
    if jobs:
        score(store, jobs, all_must_score=False)


def _possible_measures(connection: sa.Connection, collection: Collection) -> list[Scorer]:
    obstacles = {name: _obstacle(connection, collection, SCORERS[name]) for name in USUAL_MEASURES}
    if all(obstacles.values()):
        raise LineError(obstacles["msp"])
    return [SCORERS[name] for name, obstacle in obstacles.items() if obstacle is None]


def score(
    store: Store, jobs: Sequence[tuple[str, list[PinnedScorer]]], all_must_score: bool = True
) -> list[dict[str, Any]]:
    """Each job is a collection's name or glob, and what to score on it. Each model is loaded once, for all of them.

    A scorer that fails, or that scores no row, doesn't stop the others. Its error comes at the end.
    """
    rows, problems = [], []
    cause = None
    work = _by_scorer(store, jobs)
    for pinned, targets in work:
        try:
            with _runners(store, pinned) as runner_for:
                for collection in targets:
                    stored, new = _score(store, collection, pinned, runner_for(collection))
                    rows.append(_summary(store, collection, stored, new))
                    if all_must_score and not rows[-1]["scored"]:
                        problems.append(_why_nothing_scored(store, collection, stored))
        except LineError as error:
            problems.append(str(error))
            cause = cause or error.__cause__
    for pinned, _ in work:
        pinned.scorer.note_has_run(pinned.signature)
    if problems:
        raise LineError("\n".join(dict.fromkeys(problems))) from cause
    return sorted(rows, key=lambda row: row["collection"])


@contextmanager
def _runners(store: Store, pinned: PinnedScorer) -> Iterator[Callable[[Collection], Runner]]:
    """Gives, for a collection, what turns chunks of its outputs into tables of scores."""
    model = pinned.model
    if not isinstance(model, PinnedPairModel):
        with workers(partial(opened, pinned), pinned.runtime) as run:
            yield lambda _: run
        return

    # Workers only judge pairs. The measure itself runs here, where the stored pairs can be read.
    with workers(partial(judging, model), pinned.runtime) as judge:

        def score_here(collection: Collection, chunks: Iterable[Outputs]) -> Iterator[pa.Table]:
            for outputs in chunks:
                yield from score_outputs(pinned.scorer, outputs, StoredPairs(store, collection, model, judge))

        yield lambda collection: partial(score_here, collection)


def _by_scorer(
    store: Store, jobs: Sequence[tuple[str, list[PinnedScorer]]]
) -> list[tuple[PinnedScorer, list[Collection]]]:
    """Each distinct scorer with its collections. Those that run a model come last, as they take longest."""
    wanted = []
    with store.reading() as connection:
        for pattern, scorers in jobs:
            for collection, pinned in product(collections.matching(connection, [pattern]), scorers):
                if obstacle := _obstacle(connection, collection, pinned.scorer):
                    raise LineError(obstacle)
                wanted.append((collection, with_train_states(connection, pinned, collection)))
    work: dict[tuple[str, str], tuple[PinnedScorer, list[Collection]]] = {}
    for collection, general in wanted:
        pinned = pinned_for(general, collection)
        _, targets = work.setdefault((pinned.scorer.name, pinned.signature), (pinned, []))
        targets.append(collection)
    return sorted(work.values(), key=lambda job: job[0].model is not None)


def _obstacle(connection: sa.Connection, collection: Collection, scorer: Scorer) -> str | None:
    refusal = f"Can't score {scorer.name}: {collection.name} has"
    holder = scores.scorers_of(connection, collection, scorer.kind).get(scorer.name)
    if holder and holder.signature == IMPORTED:
        return f"{refusal} imported scores of that name. Use those, or import them under another name."
    for column in scorer.required_columns:
        if generations.has(connection, collection, column):
            continue
        if column in REMEDIES:
            return f"{refusal} {REMEDIES[column]}."
        return (
            f"{refusal} no {COLUMN_WORDS.get(column, column)}. "
            f"`line rescore {collection.name} --model NAME --measure {scorer.name}` computes them with a local model."
        )
    if scorer.reads_other_rows and others.exist(connection, collection):
        return None
    for column in scorer.sample_columns:
        if not generations.has(connection, collection, column, greedy=False):
            return (
                f"{refusal} no samples with {column}. Add {scorer.name} to the spec's `{scorer.kind}s` and run it "
                "again: only the samples will be generated."
            )
    return None


def _score(store: Store, collection: Collection, pinned: PinnedScorer, run: Runner) -> tuple[StoredScorer, int]:
    """Returns the stored scorer, and how many rows it has just been given."""
    scorer = pinned.scorer

    def claim_name(connection: sa.Connection) -> StoredScorer:
        return scores.ensure_scorer(
            connection, collection, scorer.kind, scorer.name, pinned.signature, scorer.higher_is_better
        )

    stored, waiting = _find_unscored(store, collection, pinned, run)
    is_slow = pinned.model is not None or len(waiting) > MANY_ROWS
    bar = progress(f"{scorer.name} {collection.name}", len(waiting)) if is_slow and len(waiting) else nullcontext(int)
    with bar as advance:
        for table in run(_chunks(store, collection, pinned, waiting)):
            with store.writing() as connection:
                stored = claim_name(connection)
                scores.add(connection, stored, table)
            advance(len(table))
    if stored is None or stored.name != scorer.name:
        with store.writing() as connection:
            stored = claim_name(connection)
    return stored, len(waiting)


def _find_unscored(
    store: Store, collection: Collection, pinned: PinnedScorer, run: Runner
) -> tuple[StoredScorer | None, pa.Table]:
    """The stored scorer to go on with, if any, and the rows that it lacks. Usually it opens the store only once."""
    scorer = pinned.scorer
    samples = collection.samples_to_draw if scorer.sample_columns else None
    with store.reading() as connection:
        stored = scores.with_signature(connection, collection, scorer.kind, scorer.name, pinned.signature)
        versions = [] if stored else signatures.versions_of(connection, collection, scorer.kind, scorer.name)
        older = next((version for version in versions if staleness.could_be_kept(version, pinned)), None)
        tries_failed_rows_again = isinstance(scorer.model, EngineModel)
        if not older and not tries_failed_rows_again:
            return stored, scores.unscored(connection, collection, stored, samples)
    if older:
        stored = _keep_equal_scores(store, collection, older, pinned, run)
    if stored and tries_failed_rows_again:
        with store.writing() as connection:
            signatures.forget_unscored(connection, stored)
    with store.reading() as connection:
        return stored, scores.unscored(connection, collection, stored, samples)


def _keep_equal_scores(
    store: Store, collection: Collection, stored: StoredScorer, pinned: PinnedScorer, run: Runner
) -> StoredScorer | None:
    """Scores from another version of a built-in take the new signature, if the new code gives the same values."""
    scorer = pinned.scorer
    with store.reading() as connection:
        checked = staleness.rows_to_check(signatures.scored(connection, collection, stored), pinned)
    # Every result is read, so that no worker is still busy when the scoring begins.
    agreements = [staleness.agree(checked, table, pinned) for table in run(_chunks(store, collection, pinned, checked))]
    if not all(agreements):
        say(f"{scorer.name} has new values on {collection.name}. The old ones stay as {scorer.name}@{stored.id}.")
        return None
    with store.writing() as connection:
        signatures.forget_unscored(connection, stored)  # the new code may be able to score them
        return signatures.sign_again(connection, stored, pinned.signature)


def _summary(store: Store, collection: Collection, stored: StoredScorer, new: int) -> dict[str, Any]:
    with store.reading() as connection:
        counted = counts.of_scorer(connection, stored)
        if stored.name == "judge":
            for sentence in agreement_with_labels(connection, collection, stored):
                say(sentence)
    if counted["truncated"] and new:
        say(f"{stored.name} on {collection.name}: {counted['truncated']:,} texts were cut to its model's window.")
    return {"collection": collection.name, "kind": stored.kind, "name": stored.name, "new": new, **counted}


def _why_nothing_scored(store: Store, collection: Collection, stored: StoredScorer) -> str:
    with store.reading() as connection:
        reason = counts.commonest_reason(connection, stored) or "no output has all of its samples yet"
    return (
        f"{stored.name} scored no row of {collection.name}. The commonest reason: {reason}. "
        f"All else is stored. Mend that, or choose another {stored.kind}."
    )


def _chunks(store: Store, collection: Collection, pinned: PinnedScorer, rows: pa.Table) -> Iterator[Outputs]:
    """`rows` holds the `example` and `length` of the outputs to read."""
    costs = rows["length"].fill_null(0).to_numpy() + 8  # even a short output costs something
    scorer = pinned.scorer
    if isinstance(pinned.model, PinnedPairModel):
        chunk_tokens = CHUNK_TOKENS["pairs"] * max(1, pinned.runtime.workers)  # the workers share each chunk
    elif scorer.model is TRAIN_STATES:
        chunk_tokens = CHUNK_TOKENS["plug-in"]
    elif scorer.model:
        chunk_tokens = CHUNK_TOKENS[scorer.kind]
    else:
        chunk_tokens = CHUNK_TOKENS["plain" if scorer.is_built_in else "plug-in"]
        if scorer.sample_columns:
            chunk_tokens //= 10  # its samples are read with it
    _, starts, sizes = np.unique(np.cumsum(costs) // chunk_tokens, return_index=True, return_counts=True)
    for start, size in zip(starts, sizes, strict=True):
        ids = rows["example"].slice(start, size)
        with store.reading() as connection:
            greedy = generations.read(connection, collection, ids, scorer.greedy_columns, greedy=True)
            samples = None
            if scorer.reads_other_rows:
                samples = others.read(connection, collection, ids)
            elif scorer.sample_columns:
                samples = generations.read(connection, collection, ids, scorer.sample_columns, greedy=False)
        yield Outputs(greedy, samples)
