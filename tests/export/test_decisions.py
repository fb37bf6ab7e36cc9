import math

import numpy as np
import pytest

from labelsieve.domain.annotations import NO_LABEL, Annotations
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import Evidence, Posterior, Segment
from labelsieve.domain.items import Split
from labelsieve.inference.decisions import decide

NONE, CLEAN, AMBIGUOUS, NOISY = Segment


def outcome(
    segment, *, label=0, sure=0.95, assured=None, split=Split.TRAIN, yes=(), no=(), **options
):
    """What becomes of one row, for which the model suggests class 1 and then class 2."""
    asked = np.array([*no, *yes], np.int32)
    answers = Annotations.answers(np.zeros_like(asked), asked, np.isin(asked, yes))
    row = np.array([label], np.int32), np.array([split], np.uint8), np.zeros(1, np.uint64)
    posterior = Posterior(
        np.zeros(1),
        np.array([segment]),
        np.array([[1, 2]]),
        np.array([[sure, 0.99 - sure]]) * (sure > 0),
        np.array([sure if assured is None else assured]),
    )
    classes = ClassList(classes=tuple(ClassSpec(label=label) for label in "abcd"))
    made = decide(Evidence(classes, *row, (), answers), posterior, **options)
    who = "person" if made.by_person[0] else "" if np.isnan(made.confidence[0]) else "model"
    return made.labels[0], who


def test_the_model_changes_only_noisy_rows_outside_the_test_split():
    assert outcome(NOISY) == (1, "model")
    assert outcome(NOISY, split=Split.VALIDATION) == (1, "model")
    assert outcome(NOISY, split=Split.TEST) == outcome(AMBIGUOUS) == outcome(CLEAN) == (0, "")


@pytest.mark.parametrize("segment", [CLEAN, AMBIGUOUS, NOISY])
@pytest.mark.parametrize("split", [Split.TRAIN, Split.TEST])
@pytest.mark.parametrize("label", [0, 2])
def test_a_yes_always_wins(segment, split, label):
    assert outcome(segment, split=split, yes=[label], no=[1]) == (label, "person")


def test_a_no_removes_the_label_without_accepting_the_suggestion():
    assert outcome(NOISY, no=[0], sure=0.6) == (NO_LABEL, "person")
    assert outcome(AMBIGUOUS, no=[0]) == (NO_LABEL, "person")
    assert outcome(NOISY, no=[0], split=Split.TEST) == (NO_LABEL, "person")
    assert outcome(NOISY, no=[0]) == (1, "model")


def test_the_model_never_gives_a_rejected_label():
    assert outcome(NOISY, no=[1]) == (0, "")
    assert outcome(NOISY, no=[1], sure=0.6, min_confidence=0) == (2, "model")
    assert outcome(NOISY, no=[1, 2], min_confidence=0) == (0, "")


def test_confidence_alone_changes_a_label_only_if_asked():
    assert outcome(NOISY, assured=0.89) == (0, "")
    assert outcome(NOISY, assured=0.9) == (1, "model")
    assert outcome(NOISY, assured=0, min_confidence=0.9) == (1, "model")


@pytest.mark.parametrize("bar", [None, 0])
def test_an_image_of_no_class_gets_no_label_from_the_model(bar):
    assert outcome(NOISY, sure=0, min_confidence=bar) == (0, "")
    assert outcome(NOISY, sure=0, no=[0], min_confidence=bar) == (NO_LABEL, "person")
    assert outcome(NONE, sure=0, label=NO_LABEL, min_confidence=bar) == (NO_LABEL, "")


def test_a_missing_label_is_filled_only_when_the_model_is_sure():
    assert outcome(NONE, label=NO_LABEL) == (1, "model")
    assert outcome(NONE, label=NO_LABEL, sure=0.6) == (NO_LABEL, "")
    assert outcome(NONE, label=NO_LABEL, split=Split.TEST) == (NO_LABEL, "")
    assert outcome(NONE, label=NO_LABEL, sure=0.6, min_confidence=0.5) == (1, "model")


def test_the_bar_can_shut_the_model_out():
    assert outcome(NOISY, min_confidence=math.inf) == (0, "")
    assert outcome(NOISY, min_confidence=math.inf, yes=[2]) == (2, "person")
