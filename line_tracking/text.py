"""What counts as an output's answer, and as a word of it."""

import unicodedata
from collections.abc import Sequence

import regex

THINK_START, THINK_END = "<think>", "</think>"

# Scripts written without spaces are compared character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.VERSION1)
_ASCII_WORDS = str.maketrans({code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)})


def words(text: str) -> list[str]:
    """Lower-cased runs of letters and digits: rouge-score's words on ASCII, and the same idea in every script."""
    if text.isascii():
        return text.translate(_ASCII_WORDS).split()
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def opens_reasoning(prompt: str) -> bool:
    """Whether the prompt has already opened the reasoning, as some chat templates do."""
    return prompt.rstrip().endswith(THINK_START)


def answer_start(text: str, in_reasoning: bool = False) -> int | None:
    """Where the answer begins after any `<think>...</think>`; None while the reasoning is unfinished."""
    _, closed, after = text.partition(THINK_END)
    if closed:
        return len(text) - len(after.lstrip())
    return None if in_reasoning or text.lstrip().startswith(THINK_START) else 0


def first_stop(text: str, stops: Sequence[str], in_reasoning: bool) -> tuple[int, int] | None:
    """Where the answer's first stop string starts and ends. First is by its end, so that tokenising can't matter."""
    begin = answer_start(text, in_reasoning)
    if begin is None:
        return None
    spans = [(start, start + len(stop)) for stop in stops if (start := text.find(stop, begin)) >= 0]
    return min(spans, key=lambda span: span[::-1], default=None)
