import numpy as np
import pytest

from findling import FindlingError
from findling.data.parsing.tables import read_table
from findling.data.tracks.otb import otb_boxes
from findling.data.tracks.reading import table_tracks, table_truth
from findling.data.tracks.record import Tracks

PLAIN = "1,7,11.5,21,30,40,0.9,-1,-1,-1\n2,7,13,21,30,40,0.8,-1,-1,-1\n"
FORMS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "spaces": PLAIN.replace(",", "  "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "title and gaps": "Run 3\n\n# by hand\n" + PLAIN.replace("\n", ",,\n\n"),
    "header": "id,frame,bb_left,bb_top,bb_width,bb_height,conf\n"
    "7,1,11.5,21,30,40,.9\n7,2,13,21,30,40,.8",
    "findling": "frame,time,id,label,score,x1,y1,x2,y2,lost\n"
    "0,0,7,object,0.9,10.5,20,40.5,60,FALSE\n1,0.04,7,object,0.8,12,20,42,60,0\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "rows.txt").write_bytes(text.encode())
        return tmp_path / "rows.txt"

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tracks(saved, form):
    tracks = table_tracks(read_table(saved(FORMS[form])))
    assert tracks.boxes.tolist() == [[10.5, 20, 40.5, 60], [12, 20, 42, 60]]
    assert (tracks.frames.tolist(), tracks.ids.tolist()) == ([0, 1], [7, 7])
    assert tracks.scores.tolist() == [0.9, 0.8]
    assert not tracks.lost.any()


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("0,7,1,1,5,5,1,-1,-1,-1", "line 3: MOTChallenge counts frames from 1"),
        ("3,7,1,1,5", "line 3: there are 5 values"),
        ("3,7,1,x,5,5,1,-1,-1,-1", "line 3: in column 4, 'x' is not a number"),
        ('3,7,"1,100",1,5,5,1,-1,-1,-1', "line 3: the mark in 1,100 may part decimals"),
        ("3,7,1,1,-5,5,1,-1,-1,-1", "negative width"),
        ("2,7,1,1,5,5,1,-1,-1,-1", "already has a box"),
        ("3,-1,1,1,5,5,1,-1,-1,-1", "has no id"),
    ],
)
def test_a_faulty_row_is_named(saved, last, cause):
    with pytest.raises(FindlingError, match=cause):
        table_truth(read_table(saved(PLAIN + last)))


def test_labels_are_tidied_as_in_label_files(saved):
    text = "frame,label,x1,y1,x2,y2\n0,red\xa0cell,1,1,5,5\n0,,1,1,5,5\n"
    assert table_tracks(read_table(saved(text))).labels.tolist() == ["red cell", "object"]


def test_mot17_marks_what_is_not_scored(saved):
    truth = table_truth(
        read_table(saved("1,1,1,1,5,5,1,1,1\n1,2,1,1,5,5,0,7,1\n1,3,1,1,5,5,0,3,1"))
    )
    assert truth.tracks.lost.tolist() == [False, True, True]
    assert truth.distractors.tolist() == [False, True, False]


def test_unlabelled_frames_of_one_target_keep_their_place(saved):
    boxes = otb_boxes(read_table(saved("1\t1\t5\t5\n0\t0\t0\t0\nNaN\tNaN\tNaN\tNaN\n2\t1\t5\t5\n")))
    assert np.isnan(boxes[1:3]).all()
    assert boxes[3].tolist() == [1, 0, 6, 5]


def test_a_faulty_first_row_is_not_taken_for_a_title(saved):
    with pytest.raises(FindlingError, match="line 1: a number is missing"):
        otb_boxes(read_table(saved(",1,5,5\n2,1,5,5\n")))
    with pytest.raises(FindlingError, match="line 1: in column 1"):
        otb_boxes(read_table(saved("#DIV/0!,1,5,5\n2,1,5,5\n")))


def test_tracks_join_from_a_generator():
    joined = Tracks.join(Tracks([1, 2, 3, 4], frame) for frame in range(3))
    assert [row.frames.item() for row in joined] == [0, 1, 2]


@pytest.mark.parametrize(
    "call", [lambda: Tracks(np.ones((4, 5))), lambda: Tracks()["x"], lambda: Tracks.join([1])]
)
def test_wrong_tracks_are_refused(call):
    with pytest.raises(FindlingError):
        call()
