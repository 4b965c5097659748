"""A format that is not read is named, and so is whatever else was passed over."""

import json

import pytest
from label_files import BOX, YOLO_ROW, coco_file, objects_of, pictures, voc_file, voc_object, write

from findling import FindlingError, read_dataset

KITTI = "cat 0.00 0 -1.20 10.00 20.00 50.00 60.00 1.50 1.60 3.90 2.10 1.70 20.00 -1.10"
DOTA = "10 20 50 20 50 60 10 60 cat 0"
REGION = {"shape_attributes": {"name": "rect", "x": 10}, "region_attributes": {}}
ITEM = {"id": "a", "annotations": [{"type": "bbox", "label_id": 0, "bbox": [10, 20, 40, 40]}]}


@pytest.mark.parametrize(
    ("name", "content", "sign"),
    [
        ("0000.txt", f"0 1 {KITTI}", "KITTI"),
        ("gt_a.txt", "10,20,50,20,50,60,10,60,Exit", "ICDAR"),
        ("annotations/a.txt", "10,20,40,40,1,4,0,0", "VisDrone"),
        ("_annotations.txt", "a.png 10,20,50,60,0 11,21,51,61,1", "Keras"),
        ("wider.txt", "a.png\n1\n10 20 40 40 0 0 0 0 0 0", "WIDER FACE"),
        ("a.txt", "cat 10.5 20 50 60", "rows of pixels"),
        ("a.txt", "0 30 40 40 40", "rows of pixels"),
        ("ann/a.png.json", {"objects": [{"classTitle": "cat"}]}, "Supervisely"),
        ("default.json", {"categories": {}, "items": [ITEM]}, "Datumaro"),
        ("p.json", {"images": [], "annotations": [{"segments_info": [{"bbox": BOX}]}]}, "panoptic"),
        ("found.json", [{"image_id": 1, "bbox": BOX, "score": 0.5}], "COCO results"),
        ("p.csv", "annotation_id,annotator,image,label\n1,1,a.png,original_width", "as JSON"),
        ("a.xml", "<ASAP_Annotations/>", "ASAP"),
        ("a.xml", "<Annotations><Region><Vertex/></Region></Annotations>", "Aperio"),
        ("out.manifest", '{"source-ref": "a.png"}', "SageMaker"),
        ("train.TFRecord", "", "TFRecord"),
        ("export.tar.gz", "", "Unpack it"),
        ("a_seg.npy", "", "NumPy"),
        ("boxes.xlsx", "PK", "as CSV"),
        ("masks/b.png", "", "masks"),
        ("via.json", {"metadata": {"1": {"vid": "1", "xy": [], "av": {}}}}, "VIA 3"),
        ("boxes.csv", "7,cat,1,2,3\n", "no header"),
    ],
)
def test_the_format_is_named_for_the_file_and_for_its_folder(tmp_path, name, content, sign):
    pictures(folder := tmp_path / "in", "a.png")
    file = write(folder / name, content if isinstance(content, str) else json.dumps(content))
    for path in (file, folder):
        with pytest.raises(FindlingError) as caught:
            read_dataset(path)
        message = str(caught.value).replace(str(tmp_path), "")
        assert sign in message
        assert file.name in message
        assert "remove" not in message


@pytest.mark.parametrize("labels", ["labels", "labelTxt"])
def test_a_configuration_does_not_make_them_yolo(tmp_path, labels):
    pictures(tmp_path, "train/images/a.png")
    write(tmp_path / f"train/{labels}/a.txt", DOTA)
    config = write(tmp_path / "data.yaml", "train: train/images\nnames: [cat]")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]
    with pytest.raises(FindlingError, match=r"format of DOTA.* Name a folder"):
        read_dataset(config)


def test_foreign_labels_beside_readable_ones_are_counted(tmp_path, caplog):
    pictures(tmp_path, "images/a.png")
    write(tmp_path / "labels/a.txt", f"cat {YOLO_ROW}")
    write(tmp_path / "label_2/a.txt", KITTI)
    write(tmp_path / "backup.zip", "PK")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]
    (message,) = caplog.messages
    assert "format of KITTI passed over" in message


def test_coco_that_keeps_another_tools_fields_is_still_coco(tmp_path):
    pictures(tmp_path, "a.png")
    coco_file(tmp_path / "labels.json", annotations=[REGION])
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]


def test_the_files_passed_over_are_listed(tmp_path):
    pictures(tmp_path, "a.png")
    for key in range(30):
        write(tmp_path / f"{key}.ann", "?")
    with pytest.raises(FindlingError, match=r"Passed over: 0\.ann, .*4\.ann, and 25 more\.$"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("encoding", "name"), [("GB2312", "螺母"), ("Shift_JIS", "猫"), ("windows-1252", "écrou")]
)
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding, name):
    pictures(tmp_path, "a.png")
    file = voc_file(tmp_path / "a.xml", voc_object(name))
    body = file.read_text(encoding="utf-8")
    declared = f'<?xml version="1.0" encoding="{encoding}"?>{body}'
    for content in (declared.encode(encoding), declared.encode("utf-8-sig")):
        file.write_bytes(content)
        assert objects_of(read_dataset(tmp_path)) == [(name, BOX)]
    file.write_bytes(body.encode(encoding))
    with pytest.raises(FindlingError, match=r"a\.xml is not UTF-8 text"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("name", ["data.yaml", "classes.txt", "labels.json"])
def test_other_files_in_a_code_page_are_refused(tmp_path, name):
    pictures(tmp_path, "a.png")
    write(tmp_path / "a.txt", f"0 {YOLO_ROW}")
    text = '{"images": [], "categories": [], "names": ["écrou"]}'
    (tmp_path / name).write_bytes(text.encode("cp1252"))
    with pytest.raises(FindlingError, match=f"{name} is not UTF-8 text"):
        read_dataset(tmp_path / name)
