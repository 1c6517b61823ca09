import csv
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import positives

from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.data.readers.listing import Reading
from regionsvm.errors import UserError

EXPECTED = {"007": ["owl"], "a/1.jpg": ["owl", "red fox"], "é.jpg": []}
PETS = {"a.jpg": ["cat"], "b.jpg": ["dog"]}


def read(folder, text, **settings):
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_listing(recognise(folder / "labels.csv"), folder / "cache", Reading(**settings))


def table(header, *cells):
    return "\n".join([header, *(f"{number}.jpg,{cell}" for number, cell in enumerate(cells))])


def touch(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\n007,owl\na/1.jpg,owl;red fox\né.jpg,\n",
        "image,label\na/1.jpg,owl\n007,owl\né.jpg\na/1.jpg,red fox",
        '\ufeff Image ; LABELS \r\n\r\n007 ; owl\r\n;\r\n.\\a\\1.jpg; "red fox, owl"\r\né.jpg;\r\n',
        "Name, 2024\t\n\nFile name\tClass\r007\towl\ra/1.jpg\towl|red  fox\ré.jpg\t",
        "sep=;\nimage;labels;;\n007;owl;;\nimage;labels;;\na/1.jpg;['owl', 'red fox']\né.jpg;[]\n",
        "image,owl,red fox\n007,1,0\na/1.jpg,1,1\né.jpg,0,0\n",
        "image;owl;red fox;note\n007;Yes;no;dusk\na/1.jpg;TRUE;1,0;\né.jpg;F;0e0;dusk\n",
        ",image,owl,red fox\n0,007,x,\n1,a/1.jpg,x,x\n2,é.jpg,,\n",
        "Unnamed: 0,id,owl,red fox\n0,007,1,-1\n1,a/1.jpg,1,1\n1,é.jpg,-1,-1\n",
        "image,label_1,label_2\n007,owl,NA\na/1.jpg,red fox,owl\né.jpg,None,\n",
        'id;image;choice\n1;007;owl\n2;a/1.jpg;{"choices": ["\\u006fwl", "red fox"]}\n3;é.jpg;\n',
        'image;labels\n007;owl\na/1.jpg;c("owl", "red fox")\né.jpg;character(0)\n',
        "image;labels\n007;('owl',)\na/1.jpg;{'owl', 'red fox'}\né.jpg;set()\n",
    ],
)
def test_ordinary_files_give_the_clean_table(tmp_path, text):
    listing = read(tmp_path, text)
    for each in listing, read_listing(recognise(tmp_path / "labels.csv"), tmp_path / "cache"):
        assert each.classes.tolist() == ["owl", "red fox"]
        assert positives(each) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "id,breed\na.jpg,cat\nb.jpg,dog",
        "Datei,Tier\na.jpg,cat\nb.jpg,dog",
        '"image","label"\n"1","a.jpg","cat"\n"2","b.jpg","dog"',
        "image,label\na.jpg,cat\nb.jpg,dog\nc.jpg,NA\nd.jpg,#N/A\ne.jpg,nan",
    ],
)
def test_other_headers_and_missing_labels(tmp_path, text):
    assert positives(read(tmp_path, text)) == PETS


@pytest.mark.parametrize(
    "text",
    [
        "filename, Unlabeled, cat, dog\na.jpg, 0, 1, 0\nb.jpg, 0, 0, 1\nc.jpg, 1, 0, 0",
        "image,label\na.jpg,cat\nb.jpg,dog\nc.jpg,unlabelled",
    ],
)
def test_unlabelled_is_no_class(tmp_path, text):
    listing = read(tmp_path, text)
    assert (positives(listing), listing.classes.tolist()) == (PETS, ["cat", "dog"])
    assert "1 image (c.jpg)" in listing.notes[0]


def test_missing_labels_are_counted_and_the_text_na_is_a_class(tmp_path):
    assert (
        "2 images (1.jpg, 2.jpg)" in read(tmp_path, table("image,label", "a", "NA", "?")).notes[0]
    )
    assert read(tmp_path, table("image,label", '"EU"', '"NA"')).classes.tolist() == ["EU", "NA"]
    assert len(read(tmp_path, table("image,label", "EU", "NA"), missing=())) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (table("image,label", "1", "1.0", "2.00", "1.5", "01"), ["1", "1", "2", "1.5", "01"]),
        ("image;label\n0.jpg;1,0\n1.jpg;2,0", ["1", "2"]),
        (table("image,grade", "0", "0", "1", "3"), ["0", "0", "1", "3"]),
        (
            table("image,labels", '"[0, 1]"', "[1]", "[2 3.]", "[np.int64(4)]"),
            ["01", "1", "23", "4"],
        ),
        (table("image,label", "red fox", "fox", "red deer"), ["red fox", "fox", "red deer"]),
        (table("image,label", "crack", "Good", "other"), ["crack", "", ""]),
        (table("image,normal", "1", "0"), ["normal", ""]),
    ],
)
def test_numbers_lists_and_names(tmp_path, text, expected):
    assert list(map("".join, positives(read(tmp_path, text)).values())) == expected


SPECIES = table("image,species,night", "cat,0", "dog,0", "cat,1", "dog,1")
TAGS = table("image,label", "clear forest", "haze water", "clear road forest")
FINDINGS = table("image,oedema,mass", "1,0", "0,", "-1,1")


@pytest.mark.parametrize(
    ("text", "setting", "value", "classes", "labels"),
    [
        (SPECIES, "columns", ("Species",), ["cat", "dog"], [1, -1]),
        (SPECIES, "columns", ("night",), ["night"], [1]),
        (SPECIES, "columns", ("species", "night"), ["cat", "dog", "night"], [1, -1, 1]),
        (
            TAGS,
            "separator",
            "space",
            ["clear", "forest", "haze", "road", "water"],
            [1, 1, -1, 1, -1],
        ),
        (
            table("id,target", "16 0", "7", "0 7"),
            "separator",
            "space",
            ["0", "16", "7"],
            [1, -1, 1],
        ),
        (table("id,label", "a", "b", "a b"), "separator", "none", ["a", "a b", "b"], [-1, 1, -1]),
        (FINDINGS, "uncertain", "present", ["mass", "oedema"], [1, 1]),
        (FINDINGS, "uncertain", "ignore", ["mass", "oedema"], [1, 0]),
        (table("image,cat", "1", "0", ""), "uncertain", "absent", ["cat"], [-1]),
        (table("image,label", "other", "good", "good"), "no_class", ("other",), ["good"], [1]),
    ],
)
def test_the_message_names_the_setting_that_settles_a_table(
    tmp_path, text, setting, value, classes, labels
):
    with pytest.raises(UserError, match=rf"labels\.{setting}"):
        read(tmp_path, text)
    listing = read(tmp_path, text, **{setting: value})
    assert (listing.classes.tolist(), listing.labels[2].tolist()) == (classes, labels)


def test_a_blank_is_not_uncertain_where_minus_one_is(tmp_path):
    assert read(tmp_path, FINDINGS, uncertain="present").labels[1].tolist() == [-1, -1]


@pytest.mark.parametrize(("name", "cells"), [("is_valid", "False True"), ("set", "train valid")])
def test_other_columns_of_splits(tmp_path, name, cells):
    listing = read(tmp_path, table(f"fname,{name},cat", *(f"{its},1" for its in cells.split())))
    assert (listing.splits.tolist(), listing.classes.tolist()) == (["train", "val"], ["cat"])


def test_splits_and_groups_stay_text(tmp_path):
    listing = read(tmp_path, "image,labels,Split,group\na,x,Validation,01\nb,x,,1\nb,y,TEST,\n")
    assert listing.splits.tolist() == ["val", "test"]
    assert listing.groups.tolist() == ["01", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a.jpg,cat\nb.jpg,dog\n", "no header"),
        ("image,labels\n", "no labelled images"),
        ("image,labels\n\na.jpg,cat,dog\n", "line 3: more cells"),
        ("image,labels\n,cat\n", "line 2: no image"),
        ("image,labels,split\na.jpg,cat,later\n", "line 2: the split is 'later'"),
        ("image,labels,split\na.jpg,cat,val\na.jpg,dog,test\n", "lines 2 and 3: a.jpg is in two"),
        ('image,labels,note\na.jpg,cat,"big\nb.jpg,dog,\n', "line 2: a quotation mark"),
        ("Title\nimage,cat\na.jpg,1\nb.jpg,0\nc.jpg,maybe\n", "line 5: 'cat' is 'maybe'"),
        ("image,cat\na.jpg,1\nb.jpg,0\nc.jpg,\n", "line 4: 'cat' is empty"),
        ("image,cat\na.jpg,1\na.jpg,0\n", "lines 2 and 3: a.jpg has different labels"),
        ("image,cat,cat\na.jpg,1,0\n", "line 1: two columns"),
        (table("image,labels", "[1 0 0]", "[0 1 0]"), "lists of 0 and 1"),
        (table("image,label", '"[{""x"": 1}]"'), "line 2: .*Label Studio.*Export as COCO"),
        ("image,labels\na.jpg,cat".encode("utf-16-le"), "not UTF-8"),
        (b"image,labels\na.jpg,caf\xe9\n", "line 2: not UTF-8"),
        ("image,labels\n" + "".join(f"{n},{n}\n" for n in range(2001)), "the limit is 2,000"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, text)


def test_case_makes_no_class_and_unused_columns_are_named(tmp_path):
    listing = read(tmp_path, table("image,labels,site", "CAT,x", "cat,x", "cat,x", "a,x", "A,x"))
    assert list(positives(listing).values()) == [["cat"]] * 3 + [["a"], ["A"]]
    for note, names in zip(listing.notes, ["site", "CAT as cat"], strict=True):
        assert names in note


def test_names_from_another_system_find_their_files(tmp_path):
    files = ["images/007.jpg", "B.JPG", "images/c d.jpg", unicodedata.normalize("NFD", "é.png")]
    touch(tmp_path, *files)
    listing = read(tmp_path, "image,labels\n7,x\nb.jpg,x\ns3://old/0a1b2c3d-c%20d.jpg,x\né.png,x")
    assert listing.files.tolist() == files


def test_bare_ids_are_found_in_the_folder_of_training_images(tmp_path):
    touch(tmp_path, "train_images/1.jpg", "test_images/1.jpg", "test_images/2.jpg")
    # The second image is missing, and its namesake among the test images is another picture.
    assert read(tmp_path, "id,label\n1,a\n2,b").files.tolist() == ["train_images/1.jpg", "2"]
    touch(tmp_path, "small/1.jpg")
    with pytest.raises(UserError, match=r"1 could be any of small/1\.jpg.*labels\.image_folder"):
        read(tmp_path, "id,label\n1,a")
    assert read(tmp_path, "id,label\n1,a", image_folder="small").files.tolist() == ["small/1.jpg"]


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    touch(tmp_path, "cat/1.jpg", "dog/2.jpg", "images/3.jpg")
    names = ["/old/a/3.jpg", "/old/b/3.jpg", "/old/cat/1.jpg", "/old/cat/2.jpg"]
    listing = read(tmp_path, "image,label\n" + "".join(f"{name},x\n" for name in names))
    assert listing.files.tolist() == [*names[:2], "cat/1.jpg", names[3]]


words = st.text("abé\"'{}$()/=-", min_size=1, max_size=5)
names = st.builds("{} {}".format, words, words)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sets(names, max_size=3), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_names_come_back_as_written(tmp_path_factory, labels, delimiter):
    path = tmp_path_factory.mktemp("table") / "round-trip.csv"
    expected = {f"{number}.jpg": sorted(its) for number, its in enumerate(labels)}
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(image, ";".join(its)) for image, its in expected.items()]
        csv.writer(file, delimiter=delimiter).writerows([("image", "labels"), *rows])
    listing = read_listing(recognise(path), path.parent / "cache", Reading(separator=";"))
    assert positives(listing) == expected
