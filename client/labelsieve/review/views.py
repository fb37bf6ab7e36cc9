"""What the page is sent: questions with their examples, and the state of the review."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from labelsieve.artifacts.answers import in_force, key_text, rows_with
from labelsieve.domain.annotations import Kind
from labelsieve.domain.evidence import Segment
from labelsieve.review.estimate import estimate_errors
from labelsieve.review.live import LiveReview
from labelsieve.review.questions import Question, choose, choose_in_class
from labelsieve.review.standing import standing_of

QUEUE = 8
GRID = 24
EXAMPLES = 4
_SURE = 0.001
"""Smaller doubts count as equal, so that the examples stay the same from refit to refit."""
Json = dict[str, Any]


class View:
    """The review at one moment."""

    def __init__(self, live: LiveReview) -> None:
        fit, answers, self._trouble = live.fit, live.answers(), live.trouble
        self._run, self._pictures, self._answers = fit.run, fit.pictures, answers
        self._labels = fit.run.evidence.classes.labels
        self._verdicts = in_force(answers, fit.run.evidence.classes)
        beliefs = standing_of(fit.run.evidence, fit.run.findings, self._verdicts)
        beliefs.askable[rows_with(beliefs.keys, list(self._pictures.failures))] = False
        self._beliefs = beliefs

    def queue(self, held: Collection[int]) -> Json:
        """The questions to follow those on the images `held`, which the page has already."""
        askable = self._beliefs.askable.copy()
        askable[rows_with(self._beliefs.keys, held)] = False
        asked = len(self._answers) + len(held)
        return self._send(choose(replace(self._beliefs, askable=askable), QUEUE, asked=asked))

    def grid(self, label: str) -> Json:
        """Many questions about one class."""
        index = self._labels.index(label) if label in self._labels else -1
        return self._send(choose_in_class(self._beliefs, index, GRID))

    def _send(self, questions: list[Question]) -> Json:
        keys = [int(self._beliefs.keys[question.row]) for question in questions]
        examples = {label: self._examples(label) for label in {q.label for q in questions}}
        self._pictures.fetch([*keys, *(key for found in examples.values() for key in found)])
        failures = dict(self._pictures.failures)
        return {
            "questions": [
                self._describe(question, [e for e in examples[question.label] if e not in failures])
                for question, key in zip(questions, keys, strict=True)
                if key not in failures
            ],
            "more": bool(questions),
            "answered": len(self._answers),
            "estimate": asdict(estimate_errors(self._beliefs, self._answers)),
            "unreadable": [len(failures), next(iter(failures.values()), "")],
            "scan": self._run.scan_id,
            "trouble": self._trouble,
        }

    def _describe(self, question: Question, examples: list[int]) -> Json:
        key, row = int(self._beliefs.keys[question.row]), self._run.scored[question.row]
        verdicts, beliefs = self._verdicts.get(key, {}), self._beliefs
        likely = beliefs.candidates[question.row][beliefs.probabilities[question.row] > 0]
        return {
            "key": key_text(key),
            "id": self._run.ids[row],
            "label": self._labels[question.label],
            "doubt": question.doubt,
            "given": self._run.labels[row],
            "rejected": [self._labels[at] for at, said in verdicts.items() if said == Kind.NO],
            "likely": [self._labels[label] for label in likely],
            "examples": [key_text(example) for example in examples if example != key][:EXAMPLES],
        }

    def _examples(self, label: int) -> list[int]:
        """Images to trust: those whose given label the model is sure of, then confirmed ones.

        Confirmed images come second because they were asked about for being hard to tell.
        """
        beliefs, findings = self._beliefs, self._run.findings
        rows = np.flatnonzero(beliefs.standing == label)
        clean = (self._run.evidence.labels[rows] == label) & ~findings.outlier[rows]
        clean &= (findings.posterior.segment[rows] == Segment.CLEAN) & beliefs.askable[rows]
        rows = rows[clean | beliefs.confirmed[rows]]
        rank = np.where(beliefs.confirmed[rows], 1, np.maximum(beliefs.doubt[rows], _SURE))
        best = rows[np.lexsort((beliefs.keys[rows], rank))[: 4 * EXAMPLES]]
        return list(dict.fromkeys(beliefs.keys[best].tolist()))[: EXAMPLES + 1]
