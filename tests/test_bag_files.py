from pathlib import Path

import numpy as np
import pytest
from project import ROOT

from regionsvm import read_bags
from regionsvm.errors import UserError
from regionsvm.settings import resolve
from regionsvm.studies import classic

MIL = Path(__file__).parents[2] / "shared" / "data" / "mil"
ROWS = "1,a b,1.5,-2\n0,c,5,6\n1,a b,3,4e1\n"
HEADER = """% a comment
@RELATION toy
@attribute id {'a b',c}
@attribute 'the bag' relational
  @attribute f1 numeric
  @attribute f2 REAL
@end 'the bag'
@attribute class {0,1}

@data
"""


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", ROWS),
        ("named.csv", "musk?,molecule,f1,f2\n" + ROWS),
        ("numbered.csv", "label,bag,0,1\n" + ROWS),
        ("pandas.csv", "0,1,2,3\n" + ROWS),
        ("bands.csv", "outcome,sample,400.5,410\n" + ROWS),
        ("index.csv", ",0,1,2,3\n0,1,a b,1.5,-2\n1,0,c,5,6\n2,1.0,a b,3,40\n"),
        ("r.txt", '"y" "bag" "V1" "V2"\n"1" 1 "a b" 1.5 -2\n"2" 0 "c" 5 6\n"3" 1 "a b" 3 40\n'),
        ("order.csv", "bag_id,instance,x,y,class\na b,0,1.5,-2,1\nc,0,5,6,0\na b,1,3,40,1\n"),
        ("title.csv", "Assay 3,,,\n\n# label,bag,f1,f2\n" + ROWS),
        ("german.csv", ROWS.replace(",", ";").replace(".", ",")),
        ("excel.csv", "\ufeff" + ROWS.replace(",", ";").replace("\n", ";\r\n") + ";;;;\r\n"),
        ("tabs.tsv", ROWS.replace(",", "\t").replace("a b", "a\xa0b", 1)),
        ("double.arff", HEADER + '"a b","1.5,-2\\n3,4e1",1\nc,"5,6",0\n'),
        ("single.ARFF", HEADER + "'a b', '1.5, -2\\r\\n3,40' ,1 % why\r\n\r\nc,'5,6','0'"),
    ],
)
def test_every_form_gives_the_same_bags(tmp_path, name, text):
    bags, y, names = read_bags(written(tmp_path, name, text))
    assert [bag.tolist() for bag in bags] == [[[1.5, -2], [3, 40]], [[5, 6]]]
    assert (y.tolist(), y.dtype.kind, names.tolist()) == ([1, 0], "i", ["a b", "c"])


def test_words_stay_labels_and_are_not_taken_for_a_header(tmp_path):
    _, y, names = read_bags(written(tmp_path, "words.csv", "yes,007,1\nno,7,2\n"))
    assert (y.tolist(), names.tolist()) == (["yes", "no"], ["007", "7"])


@pytest.mark.parametrize("first", ["y", "class", "label"])
def test_a_first_row_whose_label_could_be_a_heading_is_kept(tmp_path, first):
    bags, y, _ = read_bags(written(tmp_path, "a.csv", f"{first},0,0,1\n{first},0,2,3\nn,1,4,5\n"))
    assert (len(bags.features), y.tolist()) == (3, [first, "n"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no bags"),
        ("a.csv", "yes,a,nan\n", "line 1 has the feature 'nan'"),
        ("a.csv", ROWS + "0,d,1e99,1\n", "line 4 has the feature '1e99'"),
        ("a.csv", "1;a;1,500;2\n", "no thousands separator"),
        ("a.csv", "0,1,2\n1,2,7\n", "line 1 may be a header or an instance"),
        ("a.xlsx", "", "Export them as CSV"),
        ("a.csv", ROWS + "0,d,1\n", "line 4 has 1 features"),
        ("a.csv", ROWS + "1,c,1,1\n", "line 4 gives bag 'c' the label '1'"),
        ("a.csv", ROWS + ",d,1,1\n", "line 4 lacks a label"),
        ("a.arff", HEADER + "c,?,0\n", "line 11: bag 'c' is empty"),
        ("a.arff", HEADER + "c,'1,?',0\n", "line 11 has the feature '?'"),
        ("a.arff", HEADER + "c,'1,2,3',0\n", "2 are declared"),
        ("a.arff", HEADER + "c,'1,2',0\n" * 2, "second bag 'c'"),
        ("a.arff", HEADER + "c,'1,2\n", "line 11 is not"),
        ("a.arff", HEADER.replace("REAL", "{1,2}"), "f2 is not numeric"),
        ("a.arff", "@relation flat\n@attribute x numeric\n@data\n1\n", "relational"),
    ],
)
def test_bad_files_are_refused_with_the_place(tmp_path, name, text, message):
    with pytest.raises(UserError) as refusal:
        read_bags(written(tmp_path, name, text))
    assert message in str(refusal.value)


@pytest.mark.skipif(not MIL.exists(), reason="needs Musk1")
def test_musk1_is_the_same_in_both_formats():
    (bags, y, _), (others, other_y, _) = (
        read_bags(MIL / f"musk1.{end}") for end in ("csv", "arff")
    )
    assert (len(bags), y.sum(), bags.features.shape) == (92, 47, (476, 166))
    assert np.array_equal(bags.features, others.features)
    assert np.array_equal(bags.offsets, others.offsets)
    assert np.array_equal(y, other_y)


def bag_file(tmp_path, shift, count=24, features=3, classes=2):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, 2, features))
    for k in range(classes == 2, classes):
        rows[k::classes, 0, k - 1] += shift
    labels, names = np.repeat([np.arange(count) % classes, np.arange(count)], 2, axis=1)
    table = np.column_stack([labels, names, rows.reshape(-1, features)])
    np.savetxt(tmp_path / "bags.csv", table, delimiter=",")
    return tmp_path / "bags.csv"


LEARNERS = resolve(ROOT / "config.yaml", {}).classic_models


def validated(file, learner, repeats=1):
    return classic.cross_validate(file, **LEARNERS[learner], repeats=repeats, seed=0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_is_cross_validated(tmp_path, learner, monkeypatch):
    monkeypatch.setattr(classic, "_FOLDS", 2)
    row = validated(bag_file(tmp_path, shift=12, count=40), learner)
    assert (row["positive"], row["bags"]) == ("1", 40)
    assert row["ap"] > 75


def test_a_bag_gets_the_best_of_several_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(classic, "_FOLDS", 2)
    row = validated(bag_file(tmp_path, shift=12, count=36, classes=3), "bow_svm")
    assert (row["accuracy"], row["ap"], row["positive"]) == (100, 100, None)


def test_held_out_bags_stay_unseen(tmp_path):
    # With so many features a model fits any labels, so a leak would score 100.
    row = validated(bag_file(tmp_path, shift=0, features=60), "naive_bayes", 2)
    assert row["accuracy"] < 70


def test_too_few_bags_are_refused(tmp_path):
    with pytest.raises(UserError, match="has 4 of 0, 4 of 1"):
        validated(bag_file(tmp_path, shift=1, count=8), "knn")
