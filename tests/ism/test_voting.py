import numpy as np
import pytest

from findling.ism import mdl
from findling.ism.codebook import KeypointMatches
from findling.ism.hypotheses import Hypotheses
from findling.ism.modes import support
from findling.ism.segmentation import SIDE, segment
from findling.ism.training.occurrences import CodebookMatches
from findling.ism.voting import Bandwidth, Occurrences, cast_votes

SHAPE, SIZES = (200, 300), (20.0, 160.0)
WIDE, NARROW = Bandwidth(0.14, 0.3), Bandwidth(0.08, 0.15)
LEFT_HALF = np.uint8(255) * (np.arange(SIDE) < SIDE // 2) * np.ones((1, SIDE, 1), np.uint8)
# Each entry lies in one place of an object whose size is 16 of the entry's scales.
SPOTS = np.stack(np.meshgrid(*[np.linspace(-7, 7, 6)] * 2), axis=-1).reshape(-1, 2)
OCCURRENCES = Occurrences(
    np.arange(len(SPOTS) + 1),
    np.float32([(*-spot, 4, 0) for spot in SPOTS]),
    np.ones(len(SPOTS), np.float32),
    np.zeros(len(SPOTS), np.int32),
    LEFT_HALF,
)


def matches_of(*objects, noise=0.0):
    points = np.vstack(
        [[(*(spot * size / 16 + (x, y)), size / 16) for spot in SPOTS] for x, y, size in objects]
    )
    points += np.random.default_rng(0).normal(0, noise, points.shape) * points[:, 2:] * (1, 1, 0.1)
    entries = np.tile(np.arange(len(SPOTS), dtype=np.int32), len(objects))[:, None]
    return KeypointMatches(np.float32(points), entries, np.ones(entries.shape, np.float32))


def proposals(matches, count):
    votes = cast_votes(matches, OCCURRENCES, SIZES, SHAPE, WIDE)
    return Hypotheses.strongest(matches, OCCURRENCES, votes, count, 0.0)


@pytest.fixture(scope="module", params=[WIDE, NARROW])
def random_votes(request):
    random = np.random.default_rng(0)
    starts = np.r_[0, np.sort(random.integers(0, 200, 19)), 200]
    offsets = random.uniform((-9, -9, 2, -1), (9, 9, 6, 1), (200, 4)).astype(np.float32)
    occurrences = OCCURRENCES._replace(
        starts=starts, offsets=offsets, weights=random.random(200, np.float32)
    )
    matches = KeypointMatches(
        random.uniform((0, 0, 1), (300, 200, 8), (400, 3)).astype(np.float32),
        random.integers(0, 20, (400, 2), np.int32),
        random.choice(np.float32([0, 0.5]), (400, 2)),
    )
    return matches, occurrences, cast_votes(matches, occurrences, SIZES, SHAPE, request.param)


def test_votes_are_those_of_the_obvious_loop(random_votes):
    matches, occurrences, votes = random_votes
    cast = dict(zip(map(tuple, votes.sources.tolist()), votes.table, strict=True))
    wanted = 0
    for point, match in np.argwhere(matches.activations):
        (x, y, scale), entry = matches.points[point], matches.entries[point, match]
        for row in range(*occurrences.starts[entry : entry + 2]):
            across, down, octaves, _ = occurrences.offsets[row]
            place = x + across * scale, y + down * scale, np.log2(scale) + octaves
            if 0 <= place[0] < 300 and 0 <= place[1] < 200 and 20 <= 2 ** place[2] <= 160:
                wanted += 1
                assert np.allclose(
                    cast[point, row], [*place, occurrences.weights[row] / 2], atol=1e-3
                )
    assert 0.7 * len(votes.table) < wanted <= len(votes.table)
    assert votes.totals.sum() == pytest.approx(votes.table[:, 3].sum(), rel=1e-4)


def test_support_is_every_vote_in_the_kernel(random_votes):
    votes = random_votes[2]
    places = np.random.default_rng(1).uniform((-30, -30, 3), (330, 230, 8), (20_000, 3))
    found = support(votes, np.float32(places))
    assert len(found.votes) > len(votes.table)
    for at, place in enumerate(places[:300]):
        radii = [votes.bandwidth.radius * 2 ** place[2]] * 2 + [votes.bandwidth.depth]
        inside = np.linalg.norm((votes.table[:, :3] - place) / radii, axis=1) <= 1
        own = found.votes[found.starts[at] : found.starts[at + 1]]
        assert sorted(own) == np.flatnonzero(inside).tolist()


def test_small_and_large_objects_are_equally_strong_modes():
    found = proposals(matches_of((50, 60, 30), (190, 100, 130), noise=0.3), 2)
    boxes = found.boxes[np.argsort(found.boxes[:, 0])]
    assert boxes == pytest.approx(np.array([[35, 45, 65, 75], [125, 35, 255, 165]]), abs=1.5)
    assert found.strengths == pytest.approx([len(SPOTS)] * 2, abs=1)
    assert found.evidence[:, 1:] == pytest.approx(np.full((2, 9), 1 / 3), abs=0.1)


def test_supporting_votes_paste_their_masks():
    found = proposals(matches_of((150, 100, 80)), 1)
    segments = segment(found, np.arange(1), found.boxes, 3.0)
    assert np.array_equal(segments.masks(np.full((SIDE, SIDE), 127)) > 127, LEFT_HALF > 127)
    within_box = ((SPOTS + 6).clip(max=8) - (SPOTS - 6).clip(min=-8)).prod(axis=1) / 12**2
    assert segments.covered.sum() == pytest.approx(within_box.sum(), rel=0.03)


def test_mdl_removes_a_ghost_and_keeps_objects_that_interlock():
    full, half = np.full((SIDE, SIDE), 255, np.uint8), LEFT_HALF[0]
    cases = [
        ([0, 0, 100, 40], full, 5, 5),
        ([100, 0, 200, 40], full, 4, 4),
        ([50, 0, 150, 40], full, 4.5, -np.inf),  # It overlaps neither by an IoU of 0.4.
        ([175, 0, 275, 40], full, 1, 1 + 2 * np.log(0.75)),
        ([0, 50, 100, 90], half, 3, 3),
        ([0, 50, 100, 90], ~half, 2, 2),
    ]
    boxes, masks, logits, expected = map(np.array, zip(*cases, strict=True))
    saved = mdl.savings(np.ones(masks.shape, np.float32), masks, 1.0)
    assert mdl.select(boxes, masks, saved, logits, 2) == pytest.approx(expected)


def test_weights_favour_entries_that_are_rare_elsewhere_and_stay_in_place():
    offsets = np.tile(np.float32([3, 3, 4, 0]), (30, 1))
    offsets[20:, 0] = np.arange(10) * 5
    rows, zeros = np.arange(30), np.zeros(30, np.int32)
    matches = CodebookMatches(
        rows // 10, np.ones(30, np.float32), offsets, zeros, zeros, LEFT_HALF, 4
    )
    assert matches.uniform(rows).weights == pytest.approx([0.1] * 30)
    occurrences = matches.weighted(rows, np.array([0, 0.5, 0, 0.5]), WIDE)
    assert np.diff(occurrences.starts).tolist() == [1, 1, 10, 0]
    assert occurrences.weights[0] > 5 * occurrences.weights[1:].max()
