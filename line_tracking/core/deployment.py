"""A debiaser with all that is needed to apply it to new outputs.

This file is copied into each registered model, so it imports only numpy, the standard library and the other files
that are copied.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from line_tracking.core.debiaser import Debiaser
from line_tracking.core.token_measures import ROUNDING, TOKEN_MEASURES, usable


class InputRefused(ValueError):
    """The rows are not what the fit was made for."""


class OtherModel(InputRefused):
    """The rows name another language model."""


@dataclass(frozen=True)
class Fit:
    debiaser: Debiaser
    collection: str
    measure: str  # as the user named it
    measures: tuple[str, ...]  # the scores that it stands for
    from_logprobs: tuple[str, ...]  # those of them that are computed from token log-probabilities
    negated: tuple[str, ...]  # those that were imported as confidences, and that come under their names as such
    metric: str | None
    higher_is_better: bool
    llm: str | None  # the model whose outputs it was fitted on, if known

    def refuse_others(self, llms: Iterable[object] = (), measures: Iterable[object] = ()) -> None:
        """A length trend belongs to one model and one measure."""
        for llm in llms:
            if self.llm and isinstance(llm, str) and _plain_name(llm) != _plain_name(self.llm):
                raise OtherModel(f"This fit is for outputs of {self.llm}, not of {llm}. Fit one on those.")
        for measure in measures:
            if isinstance(measure, str) and measure.casefold() != self.measure.casefold():
                raise InputRefused(f"This fit corrects {self.measure}, not {measure}. Use a fit of that measure.")

    def read(
        self, given: Mapping[str, np.ndarray], logprobs: tuple[np.ndarray, np.ndarray] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n, measures) uncertainty and (n,) length, from token log-probabilities where a row has them.

        `logprobs` is all rows' values end to end, and the n + 1 offsets. `given` holds float columns by name: `length`,
        and each measure's, or `uncertainty` for a lone one.
        """
        rows = len(logprobs[1]) - 1 if logprobs else max(map(len, given.values()), default=0)
        known = {name: -column if name in self.negated else column for name, column in given.items()}
        if "uncertainty" in given and len(self.measures) == 1:
            known.setdefault(self.measures[0], given["uncertainty"])
        computable = {"length", *self.from_logprobs} if logprobs else set()
        if missing := [name for name in (*self.measures, "length") if name not in {*known, *computable}]:
            raise InputRefused(f"This fit needs {self.needs}, but the rows have no {missing[0]}.")
        columns = {name: np.array(known.get(name, np.full(rows, np.nan))) for name in (*self.measures, "length")}
        if logprobs:
            flat, offsets = logprobs
            if (flat[np.isfinite(flat)] > ROUNDING).any():
                raise InputRefused("token_logprobs holds positive values. Give natural logs of probabilities.")
            lengths, good = np.diff(offsets), usable(flat, offsets)
            kept = flat[np.repeat(good, lengths)], np.concatenate([[0], np.cumsum(lengths[good])])
            columns["length"] = np.where(np.isnan(columns["length"]) & (lengths > 0), lengths, columns["length"])
            for name in self.from_logprobs if good.any() else ():
                columns[name][good] = TOKEN_MEASURES[name](*kept)
        return np.column_stack([columns[name] for name in self.measures]), columns["length"]

    def score(self, uncertainty: np.ndarray, length: np.ndarray) -> dict[str, np.ndarray]:
        """`debiased` and `out_of_range`; with labels `expected_quality`; with a target that was met, `accept`."""
        debiased = self.debiaser.apply(uncertainty, length)
        columns = {"debiased": debiased, "out_of_range": self.debiaser.out_of_range(length)}
        if (expected := self.debiaser.expected_quality(debiased)) is not None:
            columns["expected_quality"] = expected if self.higher_is_better else -expected
        if (accept := self.debiaser.accept(debiased)) is not None:
            columns["accept"] = accept
        return columns

    @property
    def columns(self) -> tuple[str, ...]:
        """The usual names of its scores in an input."""
        return self.measures if len(self.measures) > 1 or self.negated else ("uncertainty",)

    @property
    def needs(self) -> str:
        scores = f"{', '.join(self.columns)} and length"
        return f"token_logprobs, or {scores}" if self.from_logprobs == self.measures else scores

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"debiaser": json.loads(self.debiaser.to_json())})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        names = {key: tuple(each) for key, each in fields.items() if isinstance(each, list)}
        return cls(**fields | names | {"debiaser": Debiaser.from_json(json.dumps(fields["debiaser"]))})


def _plain_name(llm: str) -> str:
    """Without the publisher, folder, file ending or snapshot date, which vary with who reports the name."""
    return re.sub(r"^.*/|\.gguf$|-\d{4}-\d\d-\d\d$", "", llm.strip().rstrip("/").casefold())
