import numpy as np
import pytest
from trackeval.metrics import CLEAR, HOTA, Identity
from walkers import walk

from findling import Tracks
from findling.core.boxes import iou
from findling.metrics.multi_target import score_multi_target, without_distractors


def muddled_scene(seed):
    """A crowd's true tracks, and tracks of it with jitter, gaps, swaps and doubles."""
    rng = np.random.default_rng(seed)
    lives = [range(first, first + 25) for first in rng.integers(0, 35, 7)]
    truth = Tracks.join(
        [
            walk(n, life, rng.uniform(0, 40, 2), rng.normal(0, 0.5, 2))
            for n, life in enumerate(lives)
        ]
    )
    main, doubles = truth[rng.random(len(truth)) > 0.2], truth[rng.random(len(truth)) > 0.85]
    main.ids = (main.ids + main.frames // 20) % 7
    doubles.ids += 7
    found = Tracks.join([main, doubles])
    found.boxes += rng.normal(0, 2.5, found.boxes.shape)
    return found[found.frames % 13 != 5], truth


def for_trackeval(found, truth):
    data = {"num_timesteps": 60}
    for side, tracks in (("tracker", found), ("gt", truth)):
        ids = np.unique(tracks.ids, return_inverse=True)[1]
        data[f"{side}_ids"] = [ids[tracks.frames == frame] for frame in range(60)]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = ids.max() + 1, len(ids)
    data["similarity_scores"] = [
        iou(truth.boxes[truth.frames == n], found.boxes[found.frames == n]) for n in range(60)
    ]
    return data


@pytest.mark.parametrize("seed", range(0, 10, 2))
def test_two_pooled_scenes_agree_with_trackeval(seed):
    scenes = muddled_scene(seed), muddled_scene(seed + 1)
    ours, theirs = score_multi_target(*scenes[0]) + score_multi_target(*scenes[1]), {}
    for metric in (CLEAR(), Identity(), HOTA()):
        each = {n: metric.eval_sequence(for_trackeval(*scene)) for n, scene in enumerate(scenes)}
        theirs |= metric.combine_sequences(each)
    assert ours.switches == theirs["IDSW"] > 0
    assert (ours.misses, ours.false_alarms) == (theirs["CLR_FN"], theirs["CLR_FP"])
    assert (ours.mota, ours.idf1, ours.hota) == pytest.approx(
        (theirs["MOTA"], theirs["IDF1"], theirs["HOTA"].mean()), abs=1e-12
    )


def test_nothing_found_scores_nothing():
    score = score_multi_target(Tracks(), walk(1, range(5), (0, 0), (1, 0)))
    assert (score.mota, score.idf1, score.hota, score.misses) == (0, 0, 0, 5)


def test_a_box_on_a_distractor_is_dropped():
    both = Tracks.join([walk(n, range(3), (50 * n, 0), (1, 0)) for n in (1, 2)])
    assert without_distractors(both, both, both.ids == 2).ids.tolist() == [1, 1, 1]
