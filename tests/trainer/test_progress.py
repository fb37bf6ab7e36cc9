import pytest

from labelsieve.progress import Progress


def test_a_stage_moves_through_its_own_part_whatever_its_title():
    shares = []
    _, later = Progress(lambda title, done, total, share: shares.append(share)).split(1, 4)
    _, last = later.split(1, 1)
    advance = last.stage("Any words", 4)
    advance(1)
    advance(3)
    assert shares == pytest.approx([0.6, 0.7, 1])


def test_stages_in_turn_share_a_part_and_those_without_steps_take_none_of_it():
    shares = []
    stage = Progress(lambda title, done, total, share: shares.append(share), 0, 0.3).in_turn(3)
    for _ in range(3):
        stage("Waiting", None)
        stage("Embedding", 5)(5)
        assert shares[-1] - shares[-2] == pytest.approx(0.1)
    assert shares[-1] == pytest.approx(0.3)
