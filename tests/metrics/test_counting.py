import pytest

from findling import Tracks
from findling.metrics.counting import Counts


def crossings(line, centres, lost=()):
    counts = Counts([line])
    for n, (x, y) in enumerate(centres):
        counts.add(Tracks([x - 10, y - 10, x + 10, y + 10], n, 1, lost=n in lost))
    return {way: tally.total() for way, tally in counts.lines[0].crossings.items() if tally}


@pytest.mark.parametrize("line", [(50, 0, 50, 100), (50, 100, 50, 0), (45, 0, 55, 100)])
def test_the_way_does_not_depend_on_the_order_of_the_ends(line):
    assert crossings(line, [(10, 50), (90, 50)]) == {"right": 1}


def test_there_and_back_counts_once_each_way():
    assert crossings((0, 50, 100, 50), [(9, 10), (9, 90), (9, 10)]) == {"down": 1, "up": 1}


def test_wavering_on_the_line_counts_once():
    path = [(x, 50) for x in (30, 49, 51, 48, 50, 52, 49, 51, 70)]
    assert crossings((50, 0, 50, 100), path) == {"right": 1}


def test_going_around_an_end_is_no_crossing():
    assert crossings((50, 0, 50, 100), [(10, 50), (10, 120), (90, 120), (90, 50)]) == {}


def test_a_guess_does_not_cross_but_a_hidden_target_does():
    assert crossings((50, 0, 50, 100), [(10, 50), (90, 50), (10, 50)], lost=[1]) == {}
    assert crossings((50, 0, 50, 100), [(10, 50), (50, 50), (90, 50)], lost=[1]) == {"right": 1}
