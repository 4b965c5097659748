"""CSV with named columns, and Open Images."""

import pytest
from label_files import BOX, objects_of, pictures, splits_of, write

from findling import FindlingError, read_dataset


@pytest.fixture
def read(tmp_path):
    pictures(tmp_path, "a.png", "#b.png")
    return lambda text: read_dataset(write(tmp_path / "labels.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,100,80,cat,10,20,50,60",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,40,40,cat,10,20,50,60",
        "Y Max (px);X Max (px);Y Min;X Min;Class;Image\n60;50,0;20;10,0; cat ;C:\\cats\\a.png;;",
        'sep=,\n"file","label","x","y","width","height"\n# checked\n,,,\na.png,cat,"10,0",20,40,40',
        "image\tlabel\tcx\tcy\tw\th\na\tcat\t30\t40\t40\t40\nimage\tlabel\tcx\tcy\tw\th",
        "file  label  left  top  right  bottom\n a.png  cat  10  20  50  60 ",
        "label_name|bbox_x|bbox_y|bbox_width|bbox_height|image_name|image_width|image_height\n"
        "cat|20|40|80|80|a.png|200|160",
        "source,frame,label,score,x1,y1,x2,y2\nphotos/a.png,0,cat,0.9,10,20,50,60",
        "image,class,class_name,x1,y1,x2,y2\na.png,0,cat,10,20,50,60",
        "image,xmin,ymin,xmax,ymax,confidence,class,name\na.png,10,20,50,60,0.9,0,cat",
    ],
)
def test_spellings_of_a_table(read, text):
    assert objects_of(read(text)) == [("cat", BOX)]


def test_background_splits_and_a_name_like_a_comment(read):
    data = read("file,label,x1,y1,x2,y2,split\na.png,,,,,,TEST\n#b.png,cat,10,20,50,60,training")
    assert splits_of(data) == [("#b", "train"), ("a", "test")]
    assert objects_of(data) == [("cat", BOX)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.png,cat,10,5,20,50,60", "7 values for 6 columns"),
        ("a.png,cat,10,20", "'' is not a number"),
        ("a.png,,10,20,50,60", "the object has no class name"),
        (",cat,10,20,50,60", "the row names no picture"),
        ('a.png,cat,10,20,"1,050",60', "the mark in 1,050 may part decimals or thousands"),
    ],
)
def test_a_bad_row_is_named(read, row, cause):
    with pytest.raises(FindlingError, match=f"labels.csv, line 4: .*{cause}"):
        read(f"Cats\nfile,label,x1,y1,x2,y2\n\n{row}")


def test_open_images_names_and_groups(read, tmp_path):
    write(tmp_path / "class-descriptions-boxable.csv", '/m/01yrx,Cat\n/m/0bt9lr,"Dog, tame"')
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
    data = read(header + "a,/m/01yrx,0.1,0.5,0.25,0.75,1")
    assert (objects_of(data), data.samples[0].crowd.tolist()) == ([("Cat", BOX)], [True])
    with pytest.raises(FindlingError, match="line 2: 60 is not a fraction"):
        read(header + "a,/m/01yrx,10,50,20,60,0")


@pytest.mark.parametrize("header", ["image,labels", "image,Cell type", "name,class"])
def test_other_names_for_the_picture_and_the_class(read, header):
    assert objects_of(read(f"{header},x1,y1,x2,y2\na.png,cat,10,20,50,60")) == [("cat", BOX)]


def test_classes_under_an_unknown_name_are_not_merged_in_silence(read, caplog):
    text = "image,breed,x1,y1,x2,y2\na.png,tabby,10,20,50,60\n"
    assert objects_of(read(text)) == [("object", BOX)]
    assert "no column gives a class" in caplog.text
    with pytest.raises(FindlingError, match=r"line 3: .* breed may hold the classes"):
        read(text + "a.png,manx,1,2,30,40")


def test_a_row_of_missing_values_is_background(read):
    data = read("image,label,x1,y1,x2,y2\na.png,NA,10,20,50,60\n#b.png,NA,NA,NA,NA,NA")
    assert [sample.labels.tolist() for sample in data] == [["NA"], []]


def test_a_split_on_one_row_holds_for_its_picture(read):
    (sample,) = read("image,x1,y1,x2,y2,split\na.png,1,2,30,40,test\na.png,10,20,50,60,")
    assert (sample.split, len(sample.boxes)) == ("test", 2)


def test_an_unknown_split_is_not_trained_on(read):
    with pytest.raises(FindlingError, match="line 3: 'holdout' is no split"):
        read("image,x1,y1,x2,y2,split\na.png,1,2,30,40,train\n#b.png,10,20,50,60,holdout")


def test_a_table_saved_as_text(tmp_path):
    pictures(tmp_path, "a.png")
    table = write(tmp_path / "l.txt", "image\tlabel\tx1\ty1\tx2\ty2\na.png\tcat\t10\t20\t50\t60")
    assert objects_of(read_dataset(table)) == [("cat", BOX)]


@pytest.mark.parametrize("corners", ["x1,y1,x2,y2,x3,y3,x4,y4", "x0,y0,x1,y1,x2,y2,x3,y3"])
def test_four_corners_give_the_box_around_them(read, corners):
    data = read(f"image,label,{corners}\na.png,cat,30,20,50,40,30,60,10,40")
    assert objects_of(data) == [("cat", BOX)]


@pytest.mark.parametrize(
    "text",
    [
        " ,Label,Area,X,Y,BX,BY,Width,Height\n1,a.png:0040-0030,9,28,41,10,20,40,40\n"
        "2,Mean,9,28,41,10.5,20,40,40",
        " ,filename,Label,X,Y,BX,BY,Width,Height\n1,a.png,a.png:roi,28,41,10,20,40,40",
        "image,x,y,left,top,width,height\na.png,30,40,10,20,40,40",
        "image,x,y,width,height,detection_id\na.png,30,40,40,40,7",
        "image,label,centroid-0,centroid-1,bbox-0,bbox-1,bbox-2,bbox-3\na.png,1,40,30,20,10,60,50",
        "FileName_DNA,AreaShape_BoundingBoxMaximum_X,AreaShape_BoundingBoxMaximum_Y,"
        "AreaShape_BoundingBoxMinimum_X,AreaShape_BoundingBoxMinimum_Y\na.png,50,60,10,20",
    ],
)
def test_tables_of_measurements(read, text):
    assert objects_of(read(text)) == [("object", BOX)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Label,BX,BY,Width,Height\na.png,3.2,6.4,12.8,12.8", "Set Scale"),
        ("Label,BX,BY,Width,Height,Slice\na.png,1,2,9,9,1\na.png,1,2,9,9,2", "more than one slice"),
        ("image,Mean,X,Y,Width,Height\na.png,7,30,40,40,40", "no header that names"),
        ("image,x (µm),y (µm),w (µm),h (µm)\na.png,3,4,9,9", "in pixels"),
        ("image,x,y,w,h" + "".join(f"\na.png,{x},60,30,30" for x in (20, 50, 80)), "a centre"),
        ("a.png,30,40,10,10,cat", "not all corners"),
        ("a.png,10,20,50,60,1", "no header that names"),
        ("photo,a,b,c,d,kind\na.png,10,20,50,60,cat", "no header that names"),
    ],
)
def test_numbers_that_may_mean_something_else_are_refused(read, text, cause):
    with pytest.raises(FindlingError, match=cause):
        read(text)


def test_retinanets_table_needs_no_header(read, tmp_path):
    read("#b.png,,,,,\na.png,10,20,50,60,cat")
    data = read_dataset(tmp_path)
    assert (len(data), objects_of(data)) == (2, [("cat", BOX)])
