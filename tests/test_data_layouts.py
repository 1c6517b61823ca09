import json

import numpy as np
import pytest
from pictures import by_image, class_folders, picture, positives, prepared, write_pictures
from PIL import ExifTags, Image, ImageOps

from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.data.readers.listing import Reading
from regionsvm.data.truth import BACKGROUND, VOID, read_boxes, read_mask, truth_digest
from regionsvm.errors import UserError

BOX = "<bndbox><xmin>13</xmin><ymin>9</ymin><xmax>24</xmax><ymax>32</ymax></bndbox>"
CORNERS = [0.25, 0.25, 0.5, 1.0]


def listed(path, **settings):
    return read_listing(recognise(path), path.parent / ".cache", Reading(**settings))


def touched(root, names):
    """Empty files, which are enough until an image is opened."""
    for name in names.split(",") if isinstance(names, str) else names:
        write(root / name, "")
    return root


def summary(listing):
    """Each file's split and classes."""
    rows = zip(listing.files.tolist(), listing.splits, positives(listing).values(), strict=True)
    return {file: " ".join([split, *names]).strip() for file, split, names in rows}


def write_mask(path, values, size=(48, 32)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(values)).resize(size, Image.Resampling.NEAREST).save(path)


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
        listed(write_pictures(tmp_path / "d", ["extra/cat/1.jpg", "extra/dog/1.jpg"]))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("Training Set/{}", "Test Set/{}"),
        ("archive/data/trainset/{}", "archive/data/TestImages/{}"),
        ("train_augmented/{}", "test/images/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_split_folders_are_never_classes(tmp_path, train, test):
    expected = {
        f"{folder.format(name)}/1.jpg": f"{split} {name}"
        for split, folder in (("train", train), ("test", test))
        for name in ("cat", "dog")
    }
    assert summary(listed(touched(tmp_path / "d", expected))) == expected


@pytest.mark.parametrize(
    "loose", ["test1", "test/unknown", "test/test", "test_public", "unlabeled", "new"]
)
def test_unlabelled_images_are_left_out(tmp_path, loose):
    listing = listed(touched(tmp_path / "d", f"train/cat/1.jpg,train/dog/1.jpg,{loose}/1.jpg"))
    assert summary(listing) == {f"train/{name}/1.jpg": f"train {name}" for name in ("cat", "dog")}
    assert f"{loose}/1.jpg" in listing.notes[0]


@pytest.mark.parametrize(
    "names", ["car,test tube,train", "test tube,train", "invalid,valid", "helmets,masks"]
)
def test_classes_may_sound_like_splits_or_masks(tmp_path, names):
    listing = listed(class_folders(tmp_path / "d", **dict.fromkeys(names.split(","), 1)))
    assert listing.classes.tolist() == names.split(",")


@pytest.mark.parametrize(
    ("outer", "inner"), [("exam learn", "cat dog"), ("exam train", "cat dog"), ("a b", "0 1")]
)
def test_folders_that_hold_the_same_folders_are_ambiguous(tmp_path, outer, inner):
    files = [f"{top}/{name}/1.jpg" for top in outer.split() for name in inner.split()]
    root = touched(tmp_path / "d", files)
    with pytest.raises(UserError, match=r"the classes may be.*labels\.class_folders"):
        listed(root)
    assert listed(root, class_folders="outer").classes.tolist() == outer.split()
    assert listed(root, class_folders="inner").classes.tolist() == inner.split()


def test_years_inside_class_folders_are_no_classes(tmp_path):
    files = [f"{name}/{year}/1.jpg" for name in ("cat", "dog") for year in (2023, 2024)]
    assert listed(touched(tmp_path / "d", files)).classes.tolist() == ["cat", "dog"]


def test_some_folders_mean_that_no_class_is_present(tmp_path):
    root = touched(tmp_path / "d", "Good/1.jpg,defect/1.jpg")
    assert summary(listed(root)) == {"Good/1.jpg": "", "defect/1.jpg": "defect"}
    assert "Good (1 image)" in listed(root).notes[0]
    assert listed(root, no_class=()).classes.tolist() == ["Good", "defect"]
    assert listed(root, no_class=("DEFECT",)).classes.tolist() == ["Good"]


def test_a_folder_stands_for_its_only_label_file(tmp_path):
    root = write_pictures(tmp_path / "d", ["train/1.jpg", "test/1.jpg"])
    with pytest.raises(UserError, match="neither labels nor two class folders"):
        listed(root)
    write(root / "a.csv", "")
    assert recognise(root) == recognise(root / "a.csv")
    write(root / "b.csv", "")
    with pytest.raises(UserError, match=r"a\.csv, b\.csv"):
        recognise(root)


def test_a_competition_s_folder(tmp_path):
    root = touched(tmp_path / "d", "train_images/1.jpg,test_images/1.jpg,sample_submission.csv")
    write(root / "train.csv", "id,site,label\n1,x,cat")
    write(root / "test.csv", "id,site\n1,x")
    assert summary(listed(root)) == {"train_images/1.jpg": "train cat"}
    write(root / "test.csv", "id,site,class\n1,x,dog")
    assert summary(listed(root))["test_images/1.jpg"] == "test dog"


@pytest.mark.parametrize(
    "folders", ["images/north images/south", "skin_part_1 skin_part_2", "train/p1 valid/p2"]
)
def test_a_table_wins_over_folders_that_only_hold_files(tmp_path, folders):
    files = [f"{folder}/{number}.jpg" for number, folder in enumerate(folders.split())]
    write(touched(tmp_path / "d", files) / "labels.csv", "id,label\n0,cat\n1,dog")
    assert summary(listed(tmp_path / "d")) == dict(zip(files, ["cat", "dog"], strict=True))


def test_folds_are_no_classes(tmp_path):
    files = [f"fold{number}/{name}/1.jpg" for number in (1, 2) for name in ("cat", "dog")]
    assert list(summary(listed(touched(tmp_path / "d", files))).values()) == ["cat", "dog"] * 2


def test_a_table_with_boxes_in_each_split(tmp_path):
    for split in "train", "valid", "test":
        folder = write_pictures(tmp_path / "d", [f"{split}/{n}.jpg" for n in range(4)]) / split
        rows = [f"{n}.jpg,96,64,{['cat', 'dog'][n % 2]},24,16,48,64\n" for n in range(4)]
        header = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        write(folder / "_annotations.csv", header + "".join(rows))
    dataset = prepared(tmp_path / "d", tmp_path / "results")
    assert summary(dataset)["valid/1.jpg"] == "val dog"
    assert read_boxes(dataset).corners.tolist() == [CORNERS] * 12


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels.xlsx", "", "xlsx file. Save the sheet as CSV"),
        ("annotations.xml", "<annotations/>", "CVAT's own XML, export COCO"),
        ("annotations/a.xml", "<annotations/>", "CVAT's own XML is not read. Export as COCO"),
        ("project-1.json", '[{"data": {}}]', "Label Studio.*Export as COCO"),
    ],
)
def test_other_formats_are_named(tmp_path, name, text, message):
    write(touched(tmp_path / "d", "images/1.jpg") / name, text)
    with pytest.raises(UserError, match=message):
        listed(tmp_path / "d")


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


def test_class_lists_with_one_line_per_object(tmp_path):
    root = xml_tree(tmp_path / "d")
    lines = [f"{n:02}.png {(1, -1)[n % 2]}\n{n:02}.png -1\n" for n in range(10)]
    write(root / "ImageSets/Main/cat_train.txt", "".join(lines))
    dataset = prepared(root, tmp_path / "results")
    assert dataset.labels.ravel().tolist() == [1, -1] * 5
    assert read_boxes(dataset).images.tolist()[:2] == ["00.png", "02.png"]


@pytest.mark.parametrize(
    ("folders", "classes"),
    [("cat dog", "cat dog"), ("Cats Dogs", "Cats Dogs"), ("mon mon tue", "cat dog")],
)
def test_xml_inside_folders(tmp_path, folders, classes):
    for number, folder in enumerate((folders.split() * 6)[:12]):
        write_pictures(tmp_path / "d", [f"{folder}/{number}.jpg"])
        write(tmp_path / f"d/{folder}/{number}.xml", xml((["cat", "dog"][number % 2], 0)))
    dataset = prepared(tmp_path / "d", tmp_path / "results")
    boxes = read_boxes(dataset)
    assert dataset.classes.tolist() == classes.split()
    assert [[name] for name in boxes.classes] == list(positives(dataset).values())
    assert boxes.corners.tolist() == [CORNERS] * 12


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


def test_xml_with_another_name_finds_the_image_that_it_states(tmp_path):
    root = xml_tree(tmp_path / "d")
    (root / "JPEGImages/03.png").rename(root / "JPEGImages/old.jpg")
    assert summary(listed(root))["JPEGImages/old.jpg"] == "dog"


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


def test_coco_s_own_root(tmp_path):
    text = coco(root := tmp_path / "d").read_text()
    touched(root, [f"train2017/{n}.jpg" for n in range(12)] + ["test2017/0.jpg"])
    for name in "instances_train2017", "captions_train2017", "image_info_test2017":
        write(root / f"annotations/{name}.json", text)
    found = summary(listed(root))
    assert (len(found), found["train2017/0.jpg"], found["val2017/1.jpg"]) == (
        24,
        "train cat",
        "val dog",
    )


@pytest.mark.parametrize("folder", ["{root}/val2017", "../val2017", "..\\media\\upload\\4"])
def test_coco_with_absolute_relative_and_stale_paths(tmp_path, folder):
    folder = folder.format(root=tmp_path / "d")
    images = [{"id": n, "file_name": f"{folder}/{n}.jpg"} for n in range(12)]
    outline = [[12, 8, 24, 8, 24, 32]]
    objects = [
        {"image_id": n, "category_id": 5, "segmentation": outline, "score": 0.9} for n in range(6)
    ]
    dataset = prepared(coco(tmp_path / "d", images=images, annotations=objects), tmp_path / "r")
    assert dataset.path(0).samefile(tmp_path / "d/val2017/0.jpg")
    assert read_boxes(dataset).corners.tolist() == [CORNERS] * 6


def test_boxes_and_masks_drawn_before_the_exif_turn_are_turned(tmp_path):
    path = coco(
        tmp_path / "d",
        images=[{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 32} for n in range(12)],
        annotations=[{"image_id": n, "category_id": 5, "bbox": [6, 4, 12, 8]} for n in range(8)],
    )
    drawn, expected = np.zeros((32, 48), np.uint8), {}
    drawn[4:12, 6:18] = 1
    for number in range(8):
        mask = Image.fromarray(drawn)
        mask.getexif()[ExifTags.Base.Orientation] = number + 1
        picture(number).save(tmp_path / f"d/val2017/{number}.jpg", exif=mask.getexif())
        expected[f"{number}.jpg"] = ImageOps.exif_transpose(mask)
    write_mask(tmp_path / "d/val2017-truth/5.png", drawn)
    dataset = prepared(path, tmp_path / "results")
    boxes = read_boxes(dataset)
    assert boxes.images.tolist() == list(expected)
    for corners, mask in zip(boxes.corners, expected.values(), strict=True):
        assert corners * (mask.size * 2) == pytest.approx(mask.getbbox())
    mask = read_mask(dataset, dataset.images.tolist().index("5.jpg"))
    assert np.array_equal(mask == 0, expected["5.jpg"])


@pytest.mark.parametrize(
    ("image", "label", "name", "text"),
    [
        ("images/{s}", "labels/{s}", "data.yaml", "path: /gone\nnames: {0: cat, 1: no}"),
        ("{s}/images", "{s}/labels", "data.yaml", "train: ../train/images\nnames: [cat, no]"),
        ("{s}", "{s}", "train/_darknet.labels", "cat\nno\n"),
        ("a/{s}/images", "a/{s}/labels", "a/classes.txt", "cat\nno\n"),
    ],
)
def test_yolo(tmp_path, image, label, name, text):
    root, shapes = tmp_path / "d", ["0 .375 .625 .25 .75", "1 .25 .25 .5 .25 .5 1"]
    for split in "train", "valid", "test":
        write_pictures(root, [f"{image.format(s=split)}/{n}.jpg" for n in range(5)])
        for n in range(4):
            write(root / f"{label.format(s=split)}/{n}.txt", shapes[n % 2])
    write(root / name, text)
    dataset = prepared(root, tmp_path / "results")
    assert list(summary(dataset).values())[-3:] == ["val cat", "val no", "val"]
    assert read_boxes(dataset).corners.tolist() == [CORNERS] * 12
    assert truth_digest(dataset)


def test_yolo_s_lists_of_splits_and_its_errors(tmp_path):
    root = touched(tmp_path / "d", "images/1.jpg,images/2.jpg,new/3.jpg")
    write(root / "labels/1.txt", "0 .5 .5 .1 .1")
    write(root / "held_out.txt", "/old/images/2.jpg")
    write(root / "data.yaml", "val: held_out.txt\nnames: [cat]")
    assert summary(listed(root / "data.yaml")) == {"images/1.jpg": "cat", "images/2.jpg": "val"}
    write(root / "labels/2.txt", "\n3 .5 .5 .1 .1")
    with pytest.raises(UserError, match=r"2\.txt, line 2: class 3 has no name"):
        listed(root)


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
    write_mask(root / "SegmentationClass/00.png", [[0, 8, 12, 15, 255, 0]])
    assert len({"", *digests, truth_digest(dataset)}) == 4
    assert read_mask(dataset, 0)[0, :40:8].tolist() == [BACKGROUND, 0, 1, BACKGROUND, VOID]
    assert read_mask(dataset, 1) is None


@pytest.mark.parametrize(
    ("photographs", "mask", "values", "expected"),
    [
        ("d", "d-truth/dog/0.png", [0, 7, 255, 0], [BACKGROUND, 1, VOID, BACKGROUND]),
        ("d", "d/masks/dog/0.jpg.png", [0, 255, 0, 0], [BACKGROUND, 1, BACKGROUND, BACKGROUND]),
        ("d/images", "d/masks/dog/0.png", [0, 1, 0, 0], [BACKGROUND, 1, BACKGROUND, BACKGROUND]),
        ("d", "d/dog/masks/0_mask.png", [0, 1, 0, 0], [BACKGROUND, 1, BACKGROUND, BACKGROUND]),
    ],
)
def test_masks_beside_class_folders(tmp_path, photographs, mask, values, expected):
    class_folders(tmp_path / photographs, cat=5, dog=5)
    write_mask(tmp_path / mask, [values], size=(24, 16))
    dataset = prepared(tmp_path / "d", tmp_path / "results")
    assert (len(dataset), dataset.classes.tolist()) == (10, ["cat", "dog"])
    assert read_mask(dataset, 5).tolist() == [np.repeat(expected, 12).tolist()] * 32
    boxes = read_boxes(dataset)
    assert (boxes.classes.tolist(), boxes.corners.tolist()) == (["dog"], [[0.25, 0, 0.5, 1]])
    assert truth_digest(dataset)


def test_masks_that_name_their_classes(tmp_path):
    root = class_folders(tmp_path / "d", cat=5, dog=5)
    for folder in tmp_path / "d_masks", root / "out":
        write_mask(folder / "cat/0.jpg.png", [[1, 0, 2, 1]])
        write(folder / "class_names.txt", "ground\ndog\ncat\n")
    dataset = prepared(root, tmp_path / "results")
    assert read_mask(dataset, 0)[0, ::12].tolist() == [1, BACKGROUND, 0, 1]
    assert (len(dataset), read_boxes(dataset).classes.tolist()) == (10, ["cat", "dog", "dog"])


def test_folders_have_no_truth(tmp_path):
    dataset = prepared(class_folders(tmp_path / "d", cat=5, dog=5), tmp_path / "results")
    assert (read_boxes(dataset), read_mask(dataset, 0), truth_digest(dataset)) == (None, None, "")
