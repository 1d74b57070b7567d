"""Label files, as programs write them and as people save them."""

import json

import cv2
import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.evaluation import load_labels

HEADER = "image,label,xmin,ymin,xmax,ymax\n"
CSV = (
    HEADER
    + "a.png,person,250,25,1250,75\na.png,vélo,62.5,50,125,100\ncafé 2.png,person,0,0,500,50\n"
)
EXPECTED = {
    "a.png": [("person", (250, 25, 1250, 75)), ("vélo", (62.5, 50, 125, 100))],
    "café 2.png": [("person", (0, 0, 500, 50))],
    "empty.png": [],
}
YOLO = {
    "a.txt": "0 0.375 0.5 0.5 0.5\n1 0.046875 0.75 0.03125 0.5\n",
    "café 2.txt": "0 .125 .25 .25 .5",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def add_images(folder, names):
    blank = cv2.imencode(".png", np.zeros((100, 2000), np.uint8))[1].tobytes()
    return write(folder, dict.fromkeys(names, blank))


@pytest.fixture
def images(tmp_path):
    return add_images(tmp_path / "images", EXPECTED)


def load(images, name, content):
    return load_labels(images, write(images.parent, {name: content}) / name)


def contents(labelled):
    return {image.path.name: [(x.name, x.box) for x in image.labels] for image in labelled}


SAVED_AS = {
    "clean": CSV,
    "one export after another": CSV + CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r"),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace("62.5", "62,5").replace("1250", "1.250"),
    "quoted thousands": CSV.replace("1250", '"1,250.00"'),
    "spaced thousands": CSV.replace("1250", "1\u00a0250"),
    "title and empty rows": "My labels\n\n" + CSV.replace("\n", "\n,,,,,\n\n"),
    "spaces": CSV.replace(",", " , "),
    "letter case": CSV.replace(HEADER, HEADER.upper()).replace("2.png,person", "2.PNG,Person"),
    "other headings": CSV.replace(HEADER, "File name,Class,x_min (px),y_min,x_max,y_max\n"),
    "two files joined": CSV.replace("café", HEADER + "café"),
    "windows paths": CSV.replace("a.png", "C:\\data\\a.png"),
    "decomposed accents": CSV.replace("café", "cafe\u0301"),
    "a row for an empty image": CSV + "empty.png,,,,,\n",
    "corner and size": "image,label,left,top,w,h\na,person,250,25,1000,50\n"
    "a,vélo,62.5,50,62.5,50\ncafé 2,person,0,0,500,50",
    "centre and size": "image,label,cx,cy,width,height\na,person,750,50,1000,50\n"
    "a,vélo,93.75,75,62.5,50\ncafé 2,person,250,25,500,50",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_reads_the_same_however_it_was_saved(images, form):
    assert contents(load(images, "labels.csv", SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize("decimals", [0, 1, 3, 6])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), ("\t", "."), (";", ",")])
def test_numbers_survive_any_precision_and_decimal_mark(images, separator, mark, decimals):
    points = np.random.default_rng(decimals).uniform(-20, 999, (30, 2)).round(decimals)
    rows = [["a.png", *(f"{v:.{decimals}f}".replace(".", mark) for v in row)] for row in points]
    text = "\n".join(separator.join(row) for row in [["image", "x", "y"], *rows])
    np.testing.assert_allclose(load(images, "l.csv", text).images[0].points, points)


def test_points_tracks_and_ignores(images):
    labelled = load(images, "l.csv", "image,x,y,track,ignore\na.png,1.250,7,4,0\na.png,9,8,,TRUE")
    first = labelled.images[0]
    assert labelled.points_only
    assert first.points.tolist() == [[1.25, 7], [9, 8]]
    assert (first.tracks.tolist(), first.ignore.tolist()) == ([4, -1], [False, True])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "b.png,person,1,2,3,4", "line 2: there is no image 'b.png'"),
        (HEADER + "a.jpg,person,1,2,3,4", "there is no image 'a.jpg'"),
        (HEADER + "a.png,person,30,2,3,4", "line 2: the box in a.png is inverted"),
        (HEADER + "a.png,person,3,2,3,4", "has no area"),
        (HEADER + "a.png,person,1,2,nan,4", "xmax is 'nan', not a number"),
        (HEADER + "a.png,person,1,2,3", "ymax is missing"),
        (HEADER + "a.png,person,1,5,2,3,4", "7 values under 6 headings"),
        (HEADER + "a.png,x,9,9,50,50\na.png,x,.1,.2,.3,.4", "line 3.*give pixels, not shares"),
        (CSV + "a.png,,1,2,3,4", "line 5: the label is missing"),
        (HEADER + "day/a.png,x,1,2,3,4\nnight/a.png,x,1,2,3,4", "cannot both be"),
        ("image;x;y\na.png;1.250;4", "decimal mark or a thousands separator"),
        ("image,x,y,width,height\na.png,1,2,3,4", "corner or its centre"),
        ("image,label,xmin,ymin\na.png,person,1,2", "has only image,label,xmin,ymin"),
        ("a.png,person,1,2,3,4", "no header row"),
        (b"PK\x03\x04\0\0\0", "not a text file"),
    ],
)
def test_a_bad_csv_is_named_with_its_cause(images, text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        load(images, "labels.csv", text)


def test_a_label_outside_its_image_is_refused_when_the_image_is_read(images):
    labelled = load(images, "labels.csv", HEADER + "a.png,person,10,500,50,600")
    with pytest.raises(InputError, match=r"line 2: the label lies outside a\.png"):
        labelled.images[0].read()


def test_a_box_may_overhang_its_image_but_not_by_a_lost_decimal_point(images):
    edge, typo, _ = load(
        images, "l.csv", HEADER + "a.png,x,-300,-50,90,400\ncafé 2.png,x,5,5,90125,50\n"
    )
    assert edge.read().shape == (100, 2000)
    with pytest.raises(InputError, match="line 3: the label reaches far outside"):
        typo.read()


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    images = add_images(tmp_path / "images", ["day/1.png", "night/1.png"])
    labelled = load(images, "l.csv", HEADER + "/data/night/1.png,person,1,2,3,4")
    assert [len(image.labels) for image in labelled] == [0, 1]
    with pytest.raises(InputError, match="could be"):
        load(images, "l.csv", HEADER + "1.png,person,1,2,3,4")
    with pytest.raises(InputError, match="no image"):
        load(images, "l.csv", HEADER + "dusk/1.png,person,1,2,3,4")


@pytest.mark.parametrize(
    "class_list",
    [
        {"labels/classes.txt": "\ufeffperson\r\nvélo\r\n"},
        {"obj.names": "person\nvélo"},
        {"data.yaml": "names: [person, vélo]"},
        {"data.yaml": "names:\n  1: vélo\n  0: person"},
    ],
)
def test_yolo_with_a_class_list(images, class_list):
    labels = write(images.parent / "labels", {**YOLO, "empty.txt": "", "README.txt": "Hello"})
    write(images.parent, class_list)
    assert contents(load_labels(images, labels)) == EXPECTED
    assert contents(load_labels(images.parent, images.parent)) == EXPECTED


def test_yolo_without_a_class_list_and_with_an_outline(tmp_path):
    add_images(tmp_path, ["test.png"])
    write(tmp_path, {"test.txt": "3 0.75 1 0.5 0.25 0.25 0.5"})
    assert contents(load_labels(tmp_path, tmp_path)) == {"test.png": [("3", (500, 25, 1500, 100))]}


def test_a_yolo_rotated_box_is_not_taken_for_keypoints(tmp_path):
    add_images(tmp_path, ["a.png"])
    write(tmp_path, {"a.txt": "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5"})
    assert contents(load_labels(tmp_path, tmp_path)) == {"a.png": [("0", (500, 25, 1500, 75))]}


@pytest.mark.parametrize(
    "keypoints", [".6 .4", ".6 .4 .7 .4", ".6 .4 2", ".6 .4 1 .7 .4 1", ".6 .4 2 .7 .4 2"]
)
def test_yolo_keypoints_are_never_read_as_an_outline(tmp_path, keypoints):
    add_images(tmp_path, ["a.png"])
    write(tmp_path, {"a.txt": f"0 0.625 0.5 0.25 0.5 {keypoints}", "classes.txt": "face"})
    with pytest.raises(InputError, match=r"a\.txt, line 1.*kpt_shape"):
        load_labels(tmp_path, tmp_path)
    write(tmp_path, {"data.yaml": "kpt_shape: [2, 2]\nnames: [face]"})
    assert contents(load_labels(tmp_path, tmp_path)) == {"a.png": [("face", (1000, 25, 1500, 75))]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.txt", "0 .5 .5 .1 .1", "no image 'b'"),
        ("a.txt", "0 .5 .5 -.1 .1", "inverted"),
        ("a.txt", "\n0 50 50 10 10", "line 2: 50 is not a share"),
        ("a.txt", "0 .5 .5 .1", "4 values"),
        ("a.txt", "1 .5 .5 .1 .1", "class 1 is not in"),
    ],
)
def test_a_bad_yolo_file_is_named_with_its_cause(images, name, text, message):
    labels = write(images.parent / "labels", {name: text, "classes.txt": "person"})
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_labels(images, labels)


def coco(**first_annotation):
    annotations = [
        {"image_id": 0, "category_id": 7, "bbox": [250, 25, 1000, 50], **first_annotation},
        {"image_id": "0", "category_id": 9.0, "bbox": [62.5, 50, 62.5, 50], "iscrowd": 1},
        {"image_id": 1, "category_id": 7, "bbox": [0, 0, 500, 50]},
    ]
    images = [
        {"id": i, "file_name": n, "width": 2000, "height": 100} for i, n in enumerate(EXPECTED)
    ]
    categories = [{"id": 7, "name": "person"}, {"id": 9, "name": "vélo"}]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def test_coco_covers_the_images_that_it_lists(images):
    add_images(images, ["of_another_split.png"])
    labelled = load(images, "coco.json", coco())
    assert contents(labelled) == EXPECTED
    assert labelled.images[0].crowd.tolist() == labelled.images[0].ignore.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco()[:-9], "not valid JSON"),
        ("[]", "not COCO labels"),
        (coco(image_id=5), "no image has the id 5"),
        (coco(category_id=5), "no category has the id 5"),
        (coco(bbox=[9, 9, -5, 5]), "inverted"),
        (coco(bbox=[1, 2, 3]), "bbox must be"),
    ],
    ids=range(6),
)
def test_a_bad_coco_file_is_named_with_its_cause(images, text, message):
    with pytest.raises(InputError, match=rf"coco\.json.*{message}"):
        load(images, "coco.json", text)


def voc(objects, width=2000):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    body = "".join(
        f"<object><name>{name}</name><difficult>{int(name != 'person')}</difficult>"
        f"<part><name>head</name>{box.format(1, 2, 3, 4)}</part>{box.format(*edges)}</object>"
        for name, edges in objects
    )
    size = f"<size><width>{width}</width><height>100</height></size>"
    return f"<annotation><filename>old name.png</filename>{size}{body}</annotation>"


def test_voc(images):
    files = {name.replace(".png", ".xml"): voc(objects) for name, objects in EXPECTED.items()}
    labelled = load_labels(images, write(images.parent / "Annotations", files))
    assert contents(labelled) == EXPECTED
    assert labelled.images[0].ignore.tolist() == [False, True]


def test_bad_voc_files(images):
    with pytest.raises(InputError, match=r"a\.xml: not valid XML"):
        load(images, "a.xml", "<annotation>")
    with pytest.raises(InputError, match=r"b\.xml: there is no image 'old name\.png'"):
        load(images, "b.xml", voc([]))
    with pytest.raises(InputError, match="2000x100, but its labels are for 640x100"):
        load(images, "a.xml", voc([], width=640)).images[0].read()


def test_selecting_a_class(images):
    labelled = load(images, "labels.csv", CSV)
    assert labelled.select("VÉLO").classes == ["vélo"]
    assert labelled.select(prefer="person").classes == ["person"]
    assert len(labelled.select("vélo")) == 3
    with pytest.raises(InputError, match=r"several classes.*person, vélo"):
        labelled.select(prefer="car")
    with pytest.raises(InputError, match="no label is 'car'"):
        labelled.select("car", prefer="person")
