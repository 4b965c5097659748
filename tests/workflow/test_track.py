import tracemalloc
from functools import reduce
from operator import add

import av
import numpy as np
import pytest
from patches import patch_model
from walkers import PAIR, detect, in_frame, motchallenge, pair_frames, ranked_list, write_pair

import findling
from findling import FindlingError, MultiTracker, Tracks
from findling.media import camera
from findling.media.frames import Frame
from findling.workflow.finders import ModelFinder
from findling.workflow.following import follow_detections
from findling.workflow.truth import Truth


@pytest.fixture
def clip(tmp_path):
    return write_pair(tmp_path / "clip.mov")


def follow_file(clip, detections, **options):
    path = clip.with_name("det.txt")
    path.write_text(motchallenge(detections))
    return Tracks.join([step.tracks for step in findling.track(clip, detections=path, **options)])


def test_there_is_a_step_for_every_frame_even_with_no_target(clip):
    steps = list(findling.track(clip, model=patch_model(), threshold=1, start=0.4))
    assert [(step.frame, len(step.tracks)) for step in steps] == [(n, 0) for n in range(10, 40)]


def test_the_scale_of_a_files_scores_does_not_matter(clip):
    found, ranks = PAIR[:], np.random.default_rng(0).random(len(PAIR))
    results = []
    for found.scores in (ranks, 140 * ranks - 30, np.exp(9 * ranks)):
        results.append(follow_file(clip, found).boxes)
    assert len(results[0]) == len(PAIR)
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


def test_a_files_threshold_is_on_its_own_scale(clip):
    found = Tracks(PAIR.boxes, PAIR.frames, scores=np.where(PAIR.ids == 1, 50, 20))
    assert len(follow_file(clip, found, threshold=30)) == 40


def test_a_whole_ranked_list_gives_only_the_objects(clip):
    assert len(follow_file(clip, ranked_list())) == len(PAIR)
    assert follow_file(clip, ranked_list(), threshold=0).ids.max() > 10


def test_an_imported_model_is_not_believed_down_to_its_threshold_for_recall(real_data):
    model = findling.load(real_data / "voc-release5" / "models" / "person_final.mat")
    assert model.threshold < 0.2 < 0.35 < ModelFinder.of(model, None).threshold
    assert ModelFinder.of(model, 0.1).threshold == 0.1


@pytest.mark.parametrize("fps", [0.001, 1])
def test_time_lapse_is_followed(clip, fps):
    found = follow_file(clip, PAIR, fps=fps)
    assert (len(found), found.ids.max()) == (len(PAIR), 2)


def test_a_given_time_keeps_its_length_in_time_lapse(clip):
    hidden = PAIR[(PAIR.ids == 1) & ((PAIR.frames < 15) | (PAIR.frames > 24))]
    assert follow_file(clip, hidden, fps=0.1).ids.max() == 1
    assert follow_file(clip, hidden, fps=0.1, memory=50).ids.max() == 2


def test_a_camera_that_outruns_its_detector_is_followed():
    tracker = MultiTracker(fps=30)
    for frame, pixels in enumerate(pair_frames()):
        tracks = tracker.update(pixels, detect(in_frame(PAIR, frame)), 1.5 * frame)
    assert tracks.ids.tolist() == [1, 2]


def test_a_file_of_every_fourth_frame_is_carried_through_the_others(clip):
    found = follow_file(clip, PAIR[PAIR.frames % 4 == 0], method="csk", hindsight=0)
    assert found.frames[(found.ids == 1) & ~found.lost].tolist()[-30:] == list(range(10, 40))


def test_boxes_in_fractions_or_of_another_video_are_noticed(clip, caplog):
    with pytest.raises(FindlingError, match="are fractions"):
        follow_file(clip, Tracks(PAIR.boxes / 160, PAIR.frames))
    follow_file(clip, Tracks(PAIR.boxes * 3, PAIR.frames + 30))
    assert "lie outside the 160 x 120 frames" in caplog.text
    assert "goes on to frame 69" in caplog.text


def test_a_camera_is_answered_frame_by_frame(clip, monkeypatch):
    monkeypatch.setattr(camera, "_connect", lambda source: av.open(clip))
    steps = list(findling.track("camera:0", model=patch_model()))
    assert steps[-1].frame == 39
    assert all(step.pixels is not None for step in steps)


def test_memory_is_flat_as_targets_come_and_go():
    def frames():
        for index in range(400):
            pixels = np.zeros((24, 64, 3), np.uint8)
            pixels[4:20, index % 30 * 2 :, 0][:, :8] = 250
            yield Frame(index, index / 5, pixels)

    held = {}
    steps = follow_detections(frames(), MultiTracker(5), ModelFinder(patch_model(), 0.5), 1)
    for step in steps:
        if step.frame == 50:
            tracemalloc.start()
        held[step.frame] = tracemalloc.get_traced_memory()[0] if step.frame in (125, 325) else 0
    tracemalloc.stop()
    assert step.tracks.ids.max() >= 10
    assert held[325] - held[125] < 60_000


def test_the_mot15_sequences_are_followed_well(real_data):
    def score(folder):
        steps = findling.track(folder / "video.mp4", detections=folder / "det" / "det.txt")
        return Truth(folder / "gt" / "gt.txt").score_many({s.frame: s.tracks for s in steps})

    pooled = reduce(add, map(score, (real_data / "tracking" / "multi").iterdir()))
    assert pooled.mota > 0.78
    assert pooled.idf1 > 0.8
