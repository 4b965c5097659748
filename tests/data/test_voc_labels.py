import pytest
from label_files import BOX, objects_of, pictures, splits_of, voc_file, voc_object, write

from findling import FindlingError, read_dataset
from findling.data.selection import for_training


@pytest.fixture
def label(tmp_path):
    pictures(tmp_path, "a.png")
    return tmp_path / "a.xml"


@pytest.mark.parametrize(
    "element",
    [
        voc_object(),
        voc_object(" cat\n", ("11.0", " 21,0 ", "5e1", 60)),
        voc_object(edges=(50, 60, 11, 21)),
        voc_object(extra=voc_object("head", (1, 1, 5, 5)).replace("object", "part")),
        "<object><name>cat</name><robndbox><cx>30</cx><cy>40</cy><w>40</w><h>40</h>"
        "<angle>3.1415927</angle></robndbox></object>",
    ],
)
def test_spellings_of_an_object(label, element):
    voc_file(label, element)
    assert objects_of(read_dataset(label.parent)) == [("cat", BOX)]


def test_the_whole_picture_is_the_same_counted_from_0_or_1(label, caplog):
    voc_file(label, voc_object("a", (1, 1, 100, 80)) + voc_object("b", (0, 0, 100, 80)))
    assert objects_of(read_dataset(label)) == [("a", [0, 0, 100, 80]), ("b", [0, 0, 100, 80])]
    assert not caplog.text


def test_difficult_survives(label):
    voc_file(label, voc_object() + voc_object("dog", extra="<difficult>1</difficult>"))
    assert read_dataset(label).samples[0].difficult.tolist() == [False, True]


def test_a_stale_filename_yields_to_the_label_files_own_name(label):
    pictures(label.parent, "old.png", "b.png")
    voc_file(label, filename="old.png")
    voc_file(label.with_name("first.xml"), filename="C:\\Users\\me\\b.png")
    assert [sample.path.name for sample in read_dataset(label.parent)] == ["a.png", "b.png"]


def test_no_objects_is_background_and_no_file_is_left_out(label, caplog):
    pictures(label.parent, "b.png", "c.png", "d.png", "e.png")
    voc_file(label)
    voc_file(label.with_stem("b"), "")
    write(label.with_stem("c"), "")
    assert [len(sample.boxes) for sample in read_dataset(label.parent)] == [1, 0, 0]
    assert "have no labels: 2" in caplog.text


def test_the_layout_of_the_devkit(tmp_path, caplog):
    for name in "abcd":
        pictures(tmp_path, f"JPEGImages/{name}.jpg", f"SegmentationClass/{name}.png")
        voc_file(tmp_path / f"Annotations/{name}.xml", filename=f"{name}.jpg")
    lists = {
        "train": "a",
        "val": "b",
        "trainval": "a\r\nb",
        "test": "\ufeffc\n\n",
        "cat_test": "a 1",
    }
    for name, text in lists.items():
        write(tmp_path / f"ImageSets/Main/{name}.txt", text)
    write(tmp_path / "ImageSets/Segmentation/test.txt", "a")
    for path in (tmp_path, tmp_path / "Annotations"):
        data = read_dataset(path)
        assert splits_of(data) == [("a", "train"), ("b", "val"), ("c", "test")]
        assert {sample.path.parent.name for sample in data} == {"JPEGImages"}
    assert "no list of a split names them: 1" in caplog.text
    assert len(for_training(read_dataset(tmp_path, split="trainval"))) == 2


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (voc_object() + voc_object(edges=(1, 2, "", 4)), "object 2: '' is not a number"),
        ("<object><name>cat</name></object>", "object 1: 'bndbox' is missing"),
        ("<object>", "not valid XML.*line 1"),
    ],
)
def test_a_bad_file_is_named(label, objects, cause):
    with pytest.raises(FindlingError, match=f"a.xml.*{cause}"):
        read_dataset(voc_file(label, objects).parent)


def test_entities_are_not_expanded(label):
    text = voc_file(label, voc_object("&pet;")).read_text()
    with pytest.raises(FindlingError, match="not valid XML"):
        read_dataset(write(label, f'<!DOCTYPE annotation [<!ENTITY pet "cat">]>{text}'))


CVAT_TURN = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
POINTS = "".join(f"<pt><x>{x}.5</x><y>{y}.5</y></pt>" for x, y in [(10, 20), (50, 20), (50, 60)])


@pytest.mark.parametrize(
    ("objects", "boxes"),
    [
        (voc_object(edges=(11, 31, 50, 50), extra=CVAT_TURN), [[20, 20, 40, 60]]),
        (
            (voc_object() + voc_object(edges=(1, 1, 9, 9))).replace("</object><object>", ""),
            [BOX, [0, 0, 9, 9]],
        ),
        (f"<object><name>cat</name><polygon>{POINTS}</polygon></object>", [BOX]),
        (
            f"<outputs>{voc_object()}</outputs>{voc_object('dog', extra='<deleted>1</deleted>')}",
            [BOX],
        ),
    ],
)
def test_objects_as_other_tools_write_them(tmp_path, objects, boxes):
    pictures(tmp_path, "a.png")
    assert (
        read_dataset(voc_file(tmp_path / "a.xml", objects)).samples[0].boxes.round().tolist()
        == boxes
    )


def test_utf8_that_declares_utf16_is_read(tmp_path):
    pictures(tmp_path, "a.png")
    text = voc_file(tmp_path / "a.xml").read_text()
    body = text[text.index("<annotation") :]
    write(tmp_path / "a.xml", f'<?xml version="1.0" encoding="utf-16"?>{body}')
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]
