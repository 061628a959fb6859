"""What is particular to the exports of LabelMe, Label Studio and CVAT, and to CSV."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from scnet.errors import UserError

TASKS = "project-1.json"


def shape(label, points, group=None, kind="rectangle"):
    return {"label": label, "points": points, "group_id": group, "shape_type": kind}


def test_labelme_parts_of_a_group_are_one_object(source):
    shapes = [
        shape("cat", [[2, 2], [6, 6]], 0),
        shape("cat", [[10, 4], [14, 4], [12, 9]], 0, "polygon"),
        shape("nose", [[3, 3]], 0, "point"),
        shape("dog", [[20, 20], [30, 30]], 0),
        shape("cat", [[40, 2], [50, 6]], 1),
    ]
    source.labelme().edit("val/c.json", lambda content: content.update(shapes=shapes))
    expected = [("cat", 2, 2, 14, 9), ("dog", 20, 20, 30, 30), ("cat", 40, 2, 50, 6)]
    assert source.prepare().images["c"] == expected


def test_a_labelme_ignore_region_is_ignored_for_every_class(source):
    region = shape("__ignore__", [[60, 0], [80, 10]])
    source.labelme().edit("val/c.json", lambda content: content["shapes"].append(region))
    prepared = source.prepare()
    assert prepared.dataset.classes == source.CLASSES
    assert prepared.images["c"][2:] == [("cat", 60, 0, 80, 10), ("dog", 60, 0, 80, 10)]
    assert prepared.dataset.split("val").crowd.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("layout", "name"), [("labelme", "val/c.json"), ("csv", "val/_annotations.csv")]
)
def test_another_encoding_is_named_as_the_cause(source, layout, name):
    text = (getattr(source, layout)().root / name).read_text()
    source.write(name, text.replace("dog", "狗").encode("gbk"))
    with pytest.raises(UserError, match=f"{name}.* not UTF-8"):
        source.prepare()


def results_of_c(tasks):
    return tasks[2]["annotations"][0]["result"]


def test_a_label_studio_rectangle_rotates_about_its_corner(source):
    turn = {"x": 50, "y": 10, "width": 25, "height": 20, "rotation": 30}  # 20x8 at (40, 4)
    source.label_studio().edit(TASKS, lambda tasks: results_of_c(tasks)[0]["value"].update(turn))
    corners = np.array([[[40, 4], [60, 4], [60, 12], [40, 12]]], float)
    points = cv2.transform(corners, cv2.getRotationMatrix2D((40, 4), -30, 1))[0]
    expected = [*points.min(axis=0), *points.max(axis=0)]
    assert source.prepare().images["c"][0][1:] == pytest.approx(expected, abs=1e-3)


def test_label_studio_shapes_with_separate_labels(source):
    outline = {"points": [[10, 10], [50, 20], [30, 50]]}
    results = [
        {"id": "p", "type": "polygon", "value": outline},
        {"id": "p", "type": "labels", "value": outline | {"labels": ["dog"]}},
        {
            "id": "e",
            "type": "ellipselabels",
            "value": {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["cat"]},
        },
        {"id": "q", "type": "choices", "value": {"choices": ["indoors"]}},
    ]
    source.label_studio().edit(TASKS, lambda t: t[2]["annotations"][0].update(result=results))
    assert source.prepare().images["c"] == [("dog", 8, 4, 40, 20), ("cat", 32, 16, 48, 24)]


def test_label_studio_tasks_that_are_open_skipped_empty_or_done_twice(source):
    def add(tasks):
        tasks[0]["annotations"][0]["updated_at"] = "2024-02-01"
        tasks[0]["annotations"].append({"result": results_of_c(tasks), "updated_at": "2024-01-01"})
        states = {"open": [], "skipped": [{"was_cancelled": True}], "empty": [{"result": []}]}
        for stem, annotations in states.items():
            source.image(f"train/{stem}.jpg")
            data = {"photo": f"/data/local-files/?d=train/{stem}.jpg"}
            tasks.append({"data": data, "annotations": annotations})

    source.label_studio().edit(TASKS, add)
    prepared = source.prepare(source.root / TASKS)
    assert prepared.scene["train"] == source.SCENE["train"] | {"empty": []}
    assert prepared.repairs == {"unlabelled": 2, "repeated_image": 1}


def cvat_video(source, first=0):
    for frame in range(4):
        source.image(f"images/frame_{first + frame:06d}.PNG", format="PNG")
    boxes = "".join(
        f'<box frame="{frame}" outside="{int(frame == 2)}" xtl="{frame}" ytl="2" xbr="9" ybr="20"/>'
        for frame in range(3)
    )
    source.write(
        "annotations.xml", f'<annotations><track label="cat">{boxes}</track></annotations>'
    )
    return source


def test_cvat_tracks_label_their_frames_until_they_leave(source):
    assert cvat_video(source).prepare().images == {
        "frame_000000": [("cat", 0, 2, 9, 20)],
        "frame_000001": [("cat", 1, 2, 9, 20)],
        "frame_000002": [],
        "frame_000003": [],
    }


def test_frames_counted_from_one_are_refused(source):
    with pytest.raises(UserError, match="counted from 0"):
        cvat_video(source, first=1).prepare()


@pytest.mark.parametrize(
    "table",
    [
        "c.jpg,20,10,60,30,cat\nc.jpg,4,2,12,8,dog",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,20,10,40,20,c.jpg,80,40\ndog,4,2,8,6,c.jpg,80,40",
        "Pets\n\nFile Name;Class;X Min;Y Min;X Max;Y Max\nc.jpg;cat;20,0;10;60;30\n;;;;;\n"
        'c.jpg;"dog";4;2;12;8',
        "ImageID,LabelName,XMin,XMax,YMin,YMax\nc,cat,.25,.75,.25,.75\nc,dog,.05,.15,.05,.2",
    ],
    ids=["retinanet", "makesense", "spreadsheet", "open images"],
)
def test_csv_in_other_forms(source, table):
    source.csv().write("val/_annotations.csv", table)
    assert source.prepare().scene == source.SCENE


def test_a_bad_csv_row_names_its_line(source):
    source.csv().replace("val/_annotations.csv", "dog,4", "dog,four")
    with pytest.raises(UserError, match=r"val/_annotations\.csv, line 3: 'four' is not"):
        source.prepare()


def test_a_class_column_with_an_unknown_title_is_not_passed_over(source):
    source.csv().replace("val/_annotations.csv", "class", "species")
    with pytest.raises(UserError, match=r"no column called `class`\. If 'species'"):
        source.prepare()


def test_a_csv_copy_of_other_labels_is_named_as_unused(source):
    source.voc("images/{split}", "xml/{split}").csv("images/{split}", "data/{split}.csv")
    prepared = source.csv("images/{split}", "data/all.csv").prepare()
    assert (prepared.summary["layout"], prepared.repairs) == ("voc", {"unused_file": 3})
    assert source.prepare(layout="csv").scene == source.SCENE


def test_accents_under_an_ascii_locale(source, tmp_path):

    source.coco().replace("val/labels.json", "c.jpg", json.dumps("é.jpg")[1:-1])
    source.replace("train/labels.json", '"cat"', '"chèvre"')
    (source.root / "val/c.jpg").rename(source.root / "val/é.jpg")
    command = [sys.executable, "-c", "from pipeline.cli import main; main()", "prepare"]
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = subprocess.run(
        [*command, source.root, "--out", tmp_path / "out"],
        env=os.environ | ascii_locale,
        capture_output=True,
        check=True,
    )
    assert rb"ch\xe8vre" in run.stdout
    assert (
        json.loads((tmp_path / "out/val.json").read_text())["images"][0]["file_name"] == "val/é.jpg"
    )
