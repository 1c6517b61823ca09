import json
from dataclasses import replace

import numpy as np
import pytest
from pictures import by_image, class_folders, positives, prepared, write_pictures
from PIL import Image

from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.data.truth import BACKGROUND, VOID, read_boxes, read_mask, truth_digest
from regionsvm.errors import UserError

BOX = "<bndbox><xmin>13</xmin><ymin>9</ymin><xmax>24</xmax><ymax>32</ymax></bndbox>"
CORNERS = [0.25, 0.25, 0.5, 1.0]


def listed(path):
    return read_listing(recognise(path), path.parent / ".cache")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def xml(*objects):
    inside = "".join(
        f"<object><name>{name}</name><difficult>{hard}</difficult>{BOX}"
        f"<part><name>head</name>{BOX}</part></object>"
        for name, hard in objects
    )
    return f"<annotation><filename>C:\\old.jpg</filename>{inside}</annotation>"


def xml_tree(root, pictures="JPEGImages", annotations="Annotations"):
    for number in range(10):
        write_pictures(root / pictures, [f"{number:02}.png"])
        write(root / annotations / f"{number:02}.xml", xml((["cat", "dog"][number % 2], 0)))
    return root


def coco(root, **changes):
    write_pictures(root / "val2017", [f"{number}.jpg" for number in range(12)])
    document = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 96, "height": 64} for n in range(12)
        ],
        "categories": [{"id": 5, "name": "cat"}, {"id": 9, "name": "dog"}],
        "annotations": [
            {"image_id": n, "category_id": [5, 9][n % 2], "bbox": [24, 16, 24, 48]}
            for n in range(10)
        ],
    }
    write(path := root / "annotations/instances_val2017.json", json.dumps(document | changes))
    return path


def test_a_folder_a_class(tmp_path):
    names = ["cat/deep/er/1.jpg", "train/1.jpg", "$(é) {x}/1.jpg", "loose.jpg"]
    listing = listed(write_pictures(tmp_path / "d", names))
    assert positives(listing) == {name: [name.split("/")[0]] for name in names[:3]}
    assert set(listing.splits) == {""}
    assert "loose.jpg" in listing.notes[0]


def test_split_folders_above_the_classes(tmp_path):
    names = ["Test/cat/1.jpg", "train/cat/1.jpg", "train/train/1.jpg", "valid/cat/1.jpg"]
    listing = listed(write_pictures(tmp_path / "d", names))
    assert listing.splits.tolist() == ["test", "train", "train", "val"]
    assert listing.classes.tolist() == ["cat", "train"]
    with pytest.raises(UserError, match="images in extra"):
        listed(write_pictures(tmp_path / "d", ["extra/1.jpg"]))


def test_a_folder_stands_for_its_only_label_file(tmp_path):
    root = write_pictures(tmp_path / "d", ["train/1.jpg", "test/1.jpg"])
    with pytest.raises(UserError, match="neither labels nor two folders"):
        recognise(root)
    write(root / "a.csv", "")
    assert recognise(root) == recognise(root / "a.csv")
    write(root / "b.csv", "")
    with pytest.raises(UserError, match=r"a\.csv, b\.csv"):
        recognise(root)


def test_class_folders_win_over_a_stray_csv(tmp_path):
    write(class_folders(tmp_path / "d", cat=1, dog=1) / "predictions.csv", "")
    assert "predictions.csv" in listed(tmp_path / "d").notes[0]


def test_class_lists(tmp_path):
    root = write_pictures(tmp_path / "VOC", [f"JPEGImages/00{n}.jpg" for n in range(1, 5)])
    lists = {"train": "001  1\r\n002 -1\n", "val": "003  0\n\n", "test": "004 1"}
    for split, text in {**lists, "trainval": lists["train"] + lists["val"]}.items():
        write(root / f"ImageSets/Main/red_fox_{split}.txt", text)
    listing = listed(root)
    assert listing.classes.tolist() == ["red_fox"]
    assert listing.labels.ravel().tolist() == [1, -1, 0, 1]
    assert listing.splits.tolist() == ["train", "train", "val", "test"]
    write(root / "ImageSets/Main/red_fox_test.txt", "004 1\n001 1")
    with pytest.raises(UserError, match="001 is in the test split as well"):
        listed(root)
    write(root / "ImageSets/Main/red_fox_test.txt", "004 1\n005")
    with pytest.raises(UserError, match=r"red_fox_test\.txt, line 2"):
        listed(root)


@pytest.mark.parametrize(
    "folders", [("JPEGImages", "Annotations"), ("images", "annotations"), ("", "")]
)
def test_xml_alone_gives_labels_and_boxes(tmp_path, folders):
    root = xml_tree(tmp_path / "d", *folders)
    write(root / folders[1] / "00.xml", xml(("cat", 1), ("cat", 0), ("dog", 1)))
    dataset = prepared(root, tmp_path / "results")
    assert dataset.classes.tolist() == ["cat", "dog"]
    assert dataset.labels[:3].tolist() == [[1, 0], [-1, 1], [1, -1]]
    boxes = read_boxes(dataset)
    assert boxes.images[:4].tolist() == ["00", "00", "00", "01"]
    assert boxes.difficult[:4].tolist() == [True, False, True, False]
    assert boxes.corners.tolist() == [CORNERS] * 12


def test_xml_follows_the_lists_of_splits_and_its_own_edits(tmp_path):
    root = xml_tree(tmp_path / "d")
    write(root / "ImageSets/Main/test.txt", "00\n01.png\n")
    write_pictures(root, ["JPEGImages/unlabelled.jpg"])
    assert listed(root).splits.tolist() == ["test"] * 2 + [""] * 8
    assert "unlabelled.jpg" in listed(root).notes[0]
    write(root / "Annotations/00.xml", xml(("heron", 0)))
    assert positives(listed(root))["00"] == ["heron"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation>\n<object>", "line 2"),
        ("<html/>", "not a VOC annotation"),
        (xml((" ", 0)), "has no <name>"),
        (xml(("cat", 0)).replace("13", "nan"), "needs four numbers"),
    ],
)
def test_bad_xml_is_named(tmp_path, text, message):
    write(xml_tree(tmp_path / "d") / "Annotations/03.xml", text)
    with pytest.raises(UserError, match=rf"03\.xml: .*{message}"):
        listed(tmp_path / "d")


def test_coco(tmp_path):
    dataset = prepared(coco(tmp_path / "d"), tmp_path / "results")
    assert [positives(dataset)[f"{n}.jpg"] for n in (0, 1, 11)] == [["cat"], ["dog"], []]
    assert read_boxes(dataset).corners.tolist() == [CORNERS] * 10
    assert by_image(prepared(tmp_path / "d", tmp_path / "results"), "splits") == by_image(
        dataset, "splits"
    )
    assert read_boxes(replace(dataset, shapes=np.tile([96, 64], (12, 1)))) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"categories": None}, "no list 'categories'"),
        ({"categories": [{"id": 5}]}, r"categories\[0\] has no 'name'"),
        ({"categories": [{"id": 5, "name": "cat"}]}, r"annotations\[1\]: its category_id 9"),
        ({"images": [{"id": 1, "file_name": name} for name in "ab"]}, "id 1 is used twice"),
        ({"annotations": [{"image_id": 0, "category_id": 5, "bbox": [1]}]}, "four numbers"),
    ],
)
def test_bad_coco_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=rf"val2017\.json: .*{message}"):
        listed(coco(tmp_path / "d", **changes))


def test_masks_and_the_digest_of_the_truth(tmp_path):
    root = xml_tree(tmp_path / "d")
    dataset = prepared(root, tmp_path / "results")
    digests = [truth_digest(dataset)]
    write(root / "Annotations/00.xml", xml(("cat", 0)).replace("13", "14"))
    digests.append(truth_digest(dataset))
    (root / "SegmentationClass").mkdir()
    Image.fromarray(np.uint8([[0, 8, 12, 15, 255]])).save(root / "SegmentationClass/00.png")
    assert len({"", *digests, truth_digest(dataset)}) == 4
    assert read_mask(dataset, 0).tolist() == [[BACKGROUND, 0, 1, BACKGROUND, VOID]]
    assert read_mask(dataset, 1) is None


def test_folders_have_no_truth(tmp_path):
    dataset = prepared(class_folders(tmp_path / "d", cat=5, dog=5), tmp_path / "results")
    assert (read_boxes(dataset), read_mask(dataset, 0), truth_digest(dataset)) == (None, None, "")
