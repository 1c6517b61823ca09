import csv
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import positives

from regionsvm.data.readers.table import read_table
from regionsvm.errors import UserError

EXPECTED = {"007": ["NA"], "a/1.jpg": ["NA", "red fox"], "é.jpg": []}


def read(folder, text):
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(folder / "labels.csv", folder / "cache")


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\n007,NA\na/1.jpg,NA;red fox\né.jpg,\n",
        "image,label\na/1.jpg,NA\n007,NA\né.jpg\na/1.jpg,red fox",
        '\ufeff Image ; LABELS \r\n\r\n007 ; NA\r\n;\r\n.\\a\\1.jpg; "red fox, NA"\r\né.jpg;\r\n',
        "Survey, 2024\t\n\nFile name\tClass\r007\tNA\ra/1.jpg\tNA|red  fox\ré.jpg\t",
        "sep=;\nimage;labels;;\n007;NA;;\nimage;labels;;\na/1.jpg;['NA', 'red fox']\né.jpg;[]\n",
        "image,NA,red fox\n007,1,0\na/1.jpg,1,1\né.jpg,0,0\n",
        "image;NA;red fox;note\n007;Yes;no;dusk\na/1.jpg;TRUE;1,0;\né.jpg;-1;0e0;rain\n",
        ",image,NA,red fox\n0,007,x,\n1,a/1.jpg,x,x\n2,é.jpg,,\n",
    ],
)
def test_ordinary_files_give_the_clean_table(tmp_path, text):
    for listing in read(tmp_path, text), read_table(tmp_path / "labels.csv", tmp_path / "cache"):
        assert listing.classes.tolist() == ["NA", "red fox"]
        assert positives(listing) == EXPECTED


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
        ("image,animal\na.jpg,cat\n", "line 1: no column is called `labels`"),
        (b"image,labels\na.jpg,caf\xe9\n", "line 2: not UTF-8"),
        ("image,labels\n" + "".join(f"{n},{n}\n" for n in range(2001)), "the limit is 2,000"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, text)


def test_doubts_are_noted(tmp_path):
    notes = read(tmp_path, "image,labels,site\na,Cat,x\nb,cat,x\nc,cat dog,x\nd,dog,x\n").notes
    for note, names in zip(notes, ["site", "Cat and cat", "'cat dog'"], strict=True):
        assert names in note


def test_names_from_another_system_find_their_files(tmp_path):
    (tmp_path / "images").mkdir()
    files = ["images/007.jpg", "B.JPG", "both.jpg", unicodedata.normalize("NFD", "é.png")]
    for file in [*files, "both.png"]:
        (tmp_path / file).touch()
    listing = read(tmp_path, "image,labels\n007,x\nb.jpg,x\nboth,x\né.png,x\n")
    for found, file in zip(listing.files[[0, 1, 3]], [*files[:2], files[3]], strict=True):
        assert (tmp_path / found).samefile(tmp_path / file)
    assert listing.files[2] == "both"


words = st.text("abé\"'{}$()/=-", min_size=1, max_size=5)
names = st.builds("{} {}".format, words, words)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sets(names, max_size=3), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_names_come_back_as_written(tmp_path_factory, labels, delimiter):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    expected = {f"{number}.jpg": sorted(its) for number, its in enumerate(labels)}
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(image, ";".join(its)) for image, its in expected.items()]
        csv.writer(file, delimiter=delimiter).writerows([("image", "labels"), *rows])
    assert positives(read_table(path, tmp_path_factory.mktemp("cache"))) == expected
