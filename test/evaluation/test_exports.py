"""Other tools' exports, and tables whose columns could mislead. Each holds the same person."""

import json

import cv2
import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.evaluation import load_labels

BOX = (40, 10, 80, 90)  # in a 200x100 image
PNG = cv2.imencode(".png", np.zeros((100, 200), np.uint8))[1].tobytes()
YOLO = "0 .3 .5 .2 .8"
CORNERS = "xmin,ymin,xmax,ymax"
CSV = f"filename,width,height,class,{CORNERS}\na.png,200,100,person,40,10,80,90"
VOC_BOX = "<bndbox><xmin>20</xmin><ymin>30</ymin><xmax>100</xmax><ymax>70</ymax></bndbox>"
ROTATION = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def people(images, labels=None):
    return np.concatenate(
        [x.boxes for x in load_labels(images, labels).select("person") if x.read().size]
    )


def coco(bbox=(40, 10, 40, 80), **more):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 1, "name": "person"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": bbox, **more}],
        }
    )


def labelme(*shapes):
    shapes = [{"label": "person", "shape_type": k, "points": p, "group_id": 1} for k, p in shapes]
    return json.dumps(
        {"shapes": shapes, "imagePath": "..\\a.png", "imageWidth": 200, "imageHeight": 100}
    )


def cvat(shape):
    image = f'<image id="0" name="a.png" width="200" height="100">{shape}</image>'
    return f"<annotations>{image}</annotations>"


EXPORTS = {
    "CVAT for images": {
        "images/a.png": PNG,
        "annotations.xml": cvat(
            '<box label="person" xtl="20" ytl="30" xbr="100" ybr="70" rotation="270"/>'
            '<tag label="day"/><cuboid label="car"/>'
        ),
    },
    "CVAT's ellipse": {
        "a.png": PNG,
        "annotations.xml": cvat('<ellipse label="person" cx="60" cy="50" rx="20" ry="40"/>'),
    },
    "CVAT for video": {
        "images/frame_000007.PNG": PNG,
        "images/frame_000008.PNG": PNG,
        "annotations.xml": "<annotations><meta><start_frame>7</start_frame></meta>"
        '<track id="0" label="person">'
        '<box frame="7" outside="0" xtl="40" ytl="10" xbr="80" ybr="90"/>'
        '<box frame="8" outside="1" xtl="40" ytl="10" xbr="80" ybr="90"/></track></annotations>',
    },
    "CVAT's COCO": {
        "images/default/a.png": PNG,
        "annotations/instances_default.json": coco([20, 30, 80, 40], attributes={"rotation": 90}),
    },
    "CVAT's VOC": {
        "JPEGImages/a.png": PNG,
        "SegmentationClass/a.png": PNG,
        "Annotations/a.xml": "<annotation><object><name>person</name>"
        f"{VOC_BOX}{ROTATION}</object></annotation>",
        "ImageSets/Main/default.txt": "a",
        "labelmap.txt": "# label:color_rgb:parts:actions\nperson:1,2,3::",
    },
    "CVAT's YOLO": {
        "obj_train_data/a.png": PNG,
        "obj_train_data/a.txt": f"{YOLO} 7",
        "obj.names": "person",
        "train.txt": "data/obj_train_data/a.png",
    },
    "CVAT's MOT": {
        "img1/000001.png": PNG,
        "gt/gt.txt": "1,1,41,11,40,80,1,2,1.0",
        "gt/labels.txt": "car\nperson",
    },
    "labelme": {"a.png": PNG, "json/a.json": labelme(("rectangle", [[80, 10], [40, 90]]))},
    "labelme's halves": {
        "a.png": PNG,
        "a.json": labelme(
            ("polygon", [[40, 10], [80, 20], [50, 30]]), ("polygon", [[50, 60], [60, 90]])
        ),
    },
    "YOLO with confidences": {"a.png": PNG, "a.txt": f"{YOLO} 0.87", "classes.txt": "person"},
    "two that agree": {"a.png": PNG, "a.csv": CSV, "a.json": coco(), "notes.json": "{}"},
}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_top_folder_of_an_export(tmp_path, name):
    np.testing.assert_allclose(people(lay_out(tmp_path, EXPORTS[name])), [BOX])


SPLIT_EXPORTS = {
    "Roboflow's COCO": {"{}/a.png": PNG, "{}/_annotations.coco.json": coco()},
    "Roboflow's CSV": {"{}/a.png": PNG, "{}/_annotations.csv": CSV},
    "CVAT's COCO": {"images/{}/a.png": PNG, "annotations/instances_{}.json": coco()},
    "Roboflow's YOLO": {
        "{}/images/a.png": PNG,
        "{}/labels/a.txt": YOLO,
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "nc: 1\nnames: ['person']",
    },
    "Ultralytics": {
        "images/{}/a.png": PNG,
        "labels/{}/a.txt": YOLO,
        "data.yaml": "path: /content/set\ntrain: images/train\nval: [images/valid]\n"
        "test:\nnames:\n  0: person",
    },
    "CVAT's Ultralytics": {
        "images/{}/a.png": PNG,
        "labels/{}/a.txt": YOLO,
        "train.txt": "data/images/train/a.png\n./images/valid/a.png",
        "data.yaml": "path: .\ntrain: train.txt\nnames: {0: person}",
    },
}


@pytest.mark.parametrize("name", SPLIT_EXPORTS)
def test_an_export_with_splits_is_read_whole_or_by_split(tmp_path, name):
    lay_out(tmp_path, {"README.roboflow.txt": "\n2 images, v1", "test/images/a.png": PNG})
    for split in ("train", "valid"):
        lay_out(tmp_path, {x.format(split): text for x, text in SPLIT_EXPORTS[name].items()})
    (valid,) = (path.parent for path in tmp_path.rglob("a.png") if "valid" in path.parts)
    for labels in [tmp_path, *tmp_path.glob("data.yaml")]:
        np.testing.assert_allclose(people(labels), [BOX, BOX])
        np.testing.assert_allclose(people(valid, labels), [BOX])
    labelled = load_labels(tmp_path)
    assert len(labelled) == 2 and "train and valid together" in labelled.notes[-1]


def test_a_split_that_is_named_with_a_year_and_has_no_labels_is_left_out(tmp_path):
    files = {"images/val2017/a.png": PNG, "images/test2017/b.png": PNG}
    labelled = load_labels(lay_out(tmp_path, {**files, "labels/val2017/a.txt": YOLO}))
    assert [image.path.name for image in labelled] == ["a.png"]


def test_an_exports_previews_and_plots_are_not_among_its_images(tmp_path):
    files = {"images/val/a.png": PNG, "images/val/empty.png": PNG, "labels/val/a.txt": YOLO}
    labelled = load_labels(lay_out(tmp_path, {**files, "runs/val/batch0.png": PNG}))
    assert [image.path.stem for image in labelled] == ["a", "empty"]
    assert "batch0.png" in labelled.notes[0] and "Using val, the only" in labelled.notes[1]


def test_a_label_file_finds_the_images_of_its_export(tmp_path):
    lay_out(tmp_path, EXPORTS["CVAT's COCO"])
    (file,) = tmp_path.rglob("*.json")
    np.testing.assert_allclose(people(file), [BOX])
    with pytest.raises(InputError, match="name the images first"):
        load_labels(file, tmp_path / "images")
    lay_out(tmp_path, {"l.csv": CSV, "images/default/empty.png": PNG, "holiday/b.png": PNG})
    assert [image.path.stem for image in load_labels(tmp_path / "l.csv")] == ["a", "empty"]


def test_a_named_data_yaml_must_agree_with_its_sets_class_list(tmp_path):
    files = {"images/a.png": PNG, "labels/a.txt": YOLO, "labels/classes.txt": "car"}
    lay_out(tmp_path, {**files, "data.yaml": "val: images\nnames: [person]"})
    with pytest.raises(InputError, match=r"data\.yaml and .*classes\.txt disagree"):
        load_labels(tmp_path / "data.yaml")
    assert load_labels(tmp_path, classes=tmp_path / "data.yaml").classes == ["person"]


def test_mots_ground_truth(tmp_path):
    rows = ["1,4,41,11,40,80,1,1,0.9", "2;5;1;1;9,5;9;0;7;1", "", "2 6 1 1 9 9 0 9 1"]
    files = {f"img1/00000{number}.png": PNG for number in (1, 2, 3)}
    lay_out(tmp_path, {**files, "gt/gt.txt": "\r\n".join(rows), "det/det.txt": "1,-1,1,1,9,9,1"})
    truth = tmp_path / "gt/gt.txt"
    for arguments in [(tmp_path,), (truth,), (tmp_path / "img1", truth)]:
        first, second, third = load_labels(*arguments)
        assert [(x.name, x.box, x.track) for x in first.labels] == [("person", BOX, 4)]
        assert second.ignore.tolist() == [True] and not third.labels
    lay_out(tmp_path, {"gt/gt.txt": "9,1,41,11,40,80,1,-4.2,7.5,0"})
    with pytest.raises(InputError, match="line 1: there is no image for frame 9"):
        load_labels(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": CSV, "b.json": coco([9, 9, 40, 80])}, r"a\.csv and .*b\.json disagree"),
        ({"a.csv": CSV, "a.txt": "", "classes.txt": "person"}, r"a\.csv and .*a\.txt disagree"),
        (
            {"a.txt": YOLO, "classes.txt": "car", "set.yaml": "names: [person]"},
            r"txt and .*yaml dis",
        ),
        ({"a.txt": YOLO, "data.yaml": "nc: 2\nnames: [person]"}, "`nc` is 2, but it has 1"),
        ({"a.txt": f"{YOLO} 37.5"}, "neither a track nor a confidence"),
        ({"notes.txt": "Hello"}, "no label files"),
    ],
    ids=range(6),
)
def test_what_an_export_is_refused_for(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        people(lay_out(tmp_path, {"a.png": PNG, **files}))


@pytest.mark.parametrize(
    "files",
    [
        {"l.csv": f"{CSV}\na.png,200,100,cup,5,5,5,5"},
        {"l.csv": f"{CSV}\na.png,200,100,cup,5,5,?,9"},
        {"l.csv": f"{CSV}\ngone.png,200,100,cup,5,5,9,9"},
        {"l.csv": f"{CSV}\n,200,100,cup,5,5,9,9"},
        {"a.txt": f"{YOLO}\n1 50 50 9 9", "classes.txt": "person\ncup"},
    ],
    ids=range(5),
)
def test_a_fault_stops_only_its_own_class(tmp_path, files):
    np.testing.assert_allclose(people(lay_out(tmp_path, {"a.png": PNG, **files})), [BOX])
    with pytest.raises(InputError, match=r"line [23]"):
        load_labels(tmp_path).select("cup")


def table(folder, header, *rows):
    text = "\n".join([f"image,{header}", *(f"a.png,{row}" for row in rows)])
    return people(lay_out(folder, {"a.png": PNG, "l.csv": text}), folder / "l.csv")


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("bbox_x,bbox_y,bbox_width,bbox_height,image_width,image_height", "40,10,40,80,200,100"),
        ("x0,y0,x1,y1", "40,10,80,90"),
        ("x,y,x2,y2", "40,10,80,90"),
        ("bb_left,bb_top,w,h,width,height", "40,10,40,80,200,100"),
        (f"{CORNERS},width,height,cx,cy", "40,10,80,90,40,80,60,50"),
        (f"{CORNERS},class_id,type,angle,weather", "40,10,80,90,3,rectangle,0,rain"),
        ("xmin (%),ymin (%),xmax (%),ymax (%)", "20,10,40,90"),
        ("xmin_pct,ymin_pct,xmax_pct,ymax_pct", "20,10,40,90"),
        (CORNERS, "20%,10%,40%,90%"),
        (f"{CORNERS},unit", "20,10,40,90,percent"),
        ("XMin,XMax,YMin,YMax", ".2,.4,.1,.9"),
        ("xCenterNorm,yCenterNorm,widthNorm,heightNorm", ".3,.5,.2,.8"),
        ("cx_norm,cy_norm,width,height", ".3,.5,40,80"),
        (f"{CORNERS},image_width,height", "40,10,80,90,200,80"),
    ],
)
def test_a_heading_that_changes_the_meaning_is_honoured(tmp_path, header, values):
    np.testing.assert_allclose(table(tmp_path, f"label,{header}", f"person,{values}"), [BOX])


def test_a_class_under_another_heading(tmp_path):
    rows = "person,40,10,80,90", "car,5,5,50,50"
    np.testing.assert_allclose(table(tmp_path, f"Object type,{CORNERS}", *rows), [BOX])
    lay_out(tmp_path, {"l.csv": f"name,type,{CORNERS}\na.png,{rows[0]}"})
    np.testing.assert_allclose(people(tmp_path), [BOX])
    with pytest.raises(InputError, match=r"'Klasse' is not understood, and could be the class"):
        table(tmp_path, f"Klasse,{CORNERS}", *rows)
    with pytest.raises(InputError, match=r"'species' is not understood, and could be the class"):
        table(tmp_path, f"type,species,{CORNERS}", *(f"rectangle,{row}" for row in rows))
    lay_out(tmp_path, {"l.csv": f",{CORNERS},image\n{rows[0]},a.png\n{rows[1]},a.png"})
    with pytest.raises(InputError, match="could be the class"):
        load_labels(tmp_path)


def test_a_type_beside_the_class_is_named(tmp_path):
    files = {"a.png": PNG, "l.csv": f"image,label,type,{CORNERS}\na.png,person,child,40,10,80,90"}
    assert load_labels(lay_out(tmp_path, files)).notes == ["Columns passed over: type."]


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("x,y,bbox_width,bbox_height", "40,10,40,80", "with bbox_width and bbox_height"),
        ("x,y,breite,hoehe", "40,10,40,80", "'breite' is not understood"),
        ("x1,y1,x2,y2,x3,y3", "40,10,80,20,60,90", "'x3' is not understood"),
        (f"{CORNERS},rotation", "40,10,80,90,30", "'rotation' is not understood"),
        ("xmin [mm],ymin [mm],xmax [mm],ymax [mm]", "40,10,80,90", "is in 'mm'"),
        (f"{CORNERS},w,h", "40,10,80,90,40,50", "h is 50, but xmin,ymin,xmax,ymax make it 80"),
        (f"{CORNERS},class", "40,10,80,90,car", "'label' and 'class' disagree"),
        (f"{CORNERS},width,height", "40,10,80,90,400,200", r"for 400x200.*width and height"),
        (f"{CORNERS},img_w,img_h", "40,10,80,90,400,200", r"for 400x200.*img_w and img_h"),
        (f"{CORNERS},image_width", "40,10,80,90,400", r"for 400x100.*image_width"),
        (f"{CORNERS},height", "40,10,80,90,50", r"for 200x50.*height"),
        (f"{CORNERS},coords", "20,10,40,90,percent", "'coords' .* could be the unit"),
        ("x,y,size", "40,10,40x80", "'size' is not understood"),
        ("xmin,ymin,width (%),height (%)", "40,10,20,80", "'xmin' could be in pixels, or in"),
    ],
)
def test_or_else_it_is_named(tmp_path, header, values, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, f"label,{header}", f"person,{values}")
