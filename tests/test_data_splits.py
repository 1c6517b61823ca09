import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import by_image, class_folders, picture, positives, prepared, write_pictures
from PIL import Image, ImageEnhance
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from regionsvm.data import splits
from regionsvm.data.duplicates import components, duplicate_pairs, thumbnail
from regionsvm.data.prepare import describe, locate
from regionsvm.data.splits import UNPLACED, stratify
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv
from regionsvm.files import write_json


@pytest.fixture
def pets(tmp_path):
    return class_folders(tmp_path / "data/pets", cat=20, dog=10)


def table(root, split=lambda number: "", group=lambda number: ""):
    write_pictures(root, [f"{number}.jpg" for number in range(40)])
    rows = [f"{n}.jpg,{'ab'[n % 2]},{split(n)},{group(n)}\n" for n in range(40)]
    (root / "t.csv").write_text("image,labels,split,group\n" + "".join(rows))
    return root / "t.csv"


def places(dataset):
    return dict(zip(dataset.images, zip(dataset.splits, dataset.folds, strict=True), strict=True))


def test_small_data_is_stratified_over_test_and_four_folds(pets, tmp_path):
    dataset = prepared(pets, tmp_path)
    parts = [("test", -1), ("val", 0), ("train", 1), ("train", 2), ("train", 3)]
    counts = Counter((image[:3], place) for image, place in places(dataset).items())
    assert counts == {(name, part): n for name, n in [("cat", 4), ("dog", 2)] for part in parts}
    written = read_csv(tmp_path / "pets/splits.csv")
    assert {row["image"]: row["split"] for row in written} == by_image(dataset, "splits")
    assert "seed 0" in (tmp_path / "pets/splits.txt").read_text()


def test_large_data_has_one_fold(pets, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "MAX_IMAGES_FOR_FOLDS", 10)
    dataset = prepared(pets, tmp_path, val_share=0.1, test_share=0.3)
    assert Counter(places(dataset).values()) == {("train", -1): 18, ("val", 0): 3, ("test", -1): 9}


def test_splits_follow_content_and_seed_but_not_names(tmp_path, pets):
    def by_content(data, **options):
        dataset = prepared(data, tmp_path, **options)
        return dict(zip(dataset.hashes, dataset.splits, strict=True))

    moved = shutil.copytree(pets, tmp_path / "moved")
    for path in list(moved.glob("*/*")):
        path.rename(path.with_stem(f"x{99 - int(path.stem)}"))
    first = by_content(pets)
    assert by_content(pets, seed=1) != first
    assert by_content(pets) == by_content(moved) == first


def test_splits_are_kept_through_changes(pets, tmp_path):
    before = places(prepared(pets, tmp_path))
    (pets / "cat/0.jpg").rename(pets / "dog/was a cat.jpg")
    (pets / "cat/1.jpg").unlink()
    picture("retaken").save(pets / "cat/2.jpg")
    after = places(prepared(class_folders(pets, dog=20, owl=5), tmp_path))
    assert after["dog/was a cat.jpg"] == before.pop("cat/0.jpg")
    del before["cat/1.jpg"]
    assert before.items() <= after.items()
    assert len({after[f"owl/{number}.jpg"] for number in range(5)}) == 5


def test_renumbering_moves_no_image(pets, tmp_path):
    first = prepared(pets, tmp_path)
    for number in reversed(range(20)):
        (pets / f"cat/{number}.jpg").rename(pets / f"cat/{number + 1}.jpg")
    picture("inserted").save(pets / "cat/0.jpg")
    second = prepared(pets, tmp_path)
    before, after = (set(zip(d.hashes, d.splits, d.folds, strict=True)) for d in (first, second))
    assert before < after


def test_identical_files_that_are_not_kept_together_keep_their_splits(pets, tmp_path):
    for number in range(10):
        shutil.copy(pets / "cat/0.jpg", pets / f"cat/copy{number}.jpg")
    before = places(prepared(pets, tmp_path, keep_duplicates_together=False))
    after = places(prepared(class_folders(pets, dog=11), tmp_path, keep_duplicates_together=False))
    assert before.items() < after.items()


def test_the_splits_of_the_first_release_are_honoured(pets, tmp_path):
    dataset = prepared(pets, tmp_path / "elsewhere")
    parts = [row % 5 for row in range(30)]
    stored = {"name": dataset.images.tolist(), "hash": dataset.hashes.tolist()}
    write_json(
        locate(str(pets), tmp_path) / "work/index/splits-6f344150adad.json",
        {key: dict(zip(values, parts, strict=True)) for key, values in stored.items()},
    )
    assert (prepared(pets, tmp_path).folds + 1).tolist() == parts


def test_a_photograph_in_two_folders_is_a_positive_of_both(pets, tmp_path):
    for number in range(3):
        picture(f"both{number}", (160, 120)).save(pets / f"cat/{number}.jpg", quality=95)
    shutil.copy(pets / "cat/0.jpg", pets / "dog/copy.jpg")
    Image.open(pets / "cat/1.jpg").reduce(2).save(pets / "dog/smaller.png")
    marked = Image.open(pets / "cat/2.jpg")
    marked.paste("black", (9, 9, 12, 12))
    marked.save(pets / "dog/marked.png")
    classes = positives(prepared(pets, tmp_path))
    both = {image for image in classes if classes[image] == ["cat", "dog"]}
    assert both == {"cat/0.jpg", "cat/1.jpg", "dog/copy.jpg", "dog/smaller.png"}


def test_mirrored_and_turned_copies_share_a_split(pets, tmp_path):
    turns = dict(enumerate([*Image.Transpose] * 2))
    for number, turn in turns.items():
        Image.open(pets / f"cat/{number}.jpg").transpose(turn).save(pets / f"cat/t{number}.jpg")
    place = places(prepared(pets, tmp_path))
    assert all(place[f"cat/{number}.jpg"] == place[f"cat/t{number}.jpg"] for number in turns)


@pytest.mark.parametrize("given", [False, True])
def test_fixed_cameras_stop_with_the_cause_and_the_setting(tmp_path, given):
    path = table(tmp_path / "d", lambda n: ("test" if n % 10 < 2 else "train") * given)
    for number in range(36):
        frame = picture(f"camera{number // 18}", (160, 120))
        frame.paste(picture(number, (16, 16)), (4 * number, 50))
        frame.save(path.with_name(f"{number}.jpg"))
    with pytest.raises(UserError, match=r"fixed camera.*keep_duplicates_together to false"):
        prepared(path, tmp_path)
    dataset = prepared(path, tmp_path, keep_duplicates_together=False)
    assert (dataset.splits == "test").sum() == 8


def test_groups_that_leave_too_small_a_test_set_are_named(tmp_path):
    with pytest.raises(UserError, match=r"group '0' holds 19 images .* in test, instead of 8"):
        prepared(table(tmp_path / "d", group=lambda n: n // 19), tmp_path)


def test_a_group_stays_in_one_fold_even_if_named_later(tmp_path):
    prepared(table(tmp_path / "d"), tmp_path)
    dataset = prepared(table(tmp_path / "d", group=lambda n: n // 2 if n < 12 else ""), tmp_path)
    place = places(dataset)
    assert all(place[f"{n}.jpg"] == place[f"{n + 1}.jpg"] for n in range(0, 12, 2))
    assert "Moved to the split of their group" in describe(dataset, tmp_path / "t")


def test_a_group_may_not_straddle_given_splits(tmp_path):
    path = table(tmp_path / "d", lambda n: "test" if n < 9 else "train", lambda n: n // 2)
    with pytest.raises(UserError, match=r"group '4' .* 8\.jpg is in test and 9\.jpg is in train"):
        prepared(path, tmp_path)
    path = table(tmp_path / "d", lambda n: "test" if n < 9 else "", lambda n: n // 2)
    assert by_image(prepared(path, tmp_path), "splits")["9.jpg"] == "test"


@pytest.mark.parametrize("held_out", ["test", "val"])
def test_one_given_held_out_split_is_the_test_split(tmp_path, held_out):
    dataset = prepared(table(tmp_path / "d", lambda n: held_out if n < 8 else "train"), tmp_path)
    assert set(dataset.images[dataset.splits == "test"]) == {f"{n}.jpg" for n in range(8)}
    assert Counter(dataset.folds) == {-1: 8, 0: 8, 1: 8, 2: 8, 3: 8}


def test_a_burst_stays_together_unless_told_otherwise(pets, tmp_path):
    for frame in range(10):
        view = picture("burst", (400, 300)).crop((frame, 0, 380 + frame, 300))
        ImageEnhance.Brightness(view).enhance(1 - frame / 50).save(pets / f"dog/b{frame}.jpg")

    def burst(dataset):
        return {place for image, place in places(dataset).items() if image.startswith("dog/b")}

    assert len(burst(prepared(pets, tmp_path))) == 1
    assert len(burst(prepared(pets, tmp_path, keep_duplicates_together=False))) > 1


def test_training_copies_of_given_test_images_are_left_out(tmp_path):
    path = table(tmp_path / "d", lambda n: ["test", "val", "train", "train"][n // 10])
    shutil.copy(path.with_name("0.jpg"), path.with_name("20.jpg"))
    picture("10.jpg", (96, 64)).save(path.with_name("30.jpg"))
    dataset = prepared(path, tmp_path)
    assert {f"{n}.jpg" for n in range(40)} - set(dataset.images) == {"20.jpg", "30.jpg"}
    assert "2 images (20.jpg, 30.jpg)" in describe(dataset, tmp_path / "t")
    assert len(prepared(path, tmp_path, keep_duplicates_together=False)) == 40


def test_a_benchmarks_splits_stand_despite_duplicates(tmp_path):
    root = tmp_path / "data/voc"
    (root / "ImageSets/Main").mkdir(parents=True)
    for split in "train", "val", "test":
        write_pictures(root / "JPEGImages", [f"{split}0.jpg", f"{split}1.jpg"])
        (root / f"ImageSets/Main/cat_{split}.txt").write_text(f"{split}0 -1\n{split}1 1\n")
    shutil.copy(root / "JPEGImages/test1.jpg", root / "JPEGImages/train1.jpg")
    dataset = prepared(root, tmp_path)
    assert dataset.splits.tolist() == [image[:-1] for image in dataset.images] and len(dataset) == 6
    assert "test1, train1" in describe(dataset, tmp_path / "voc")


def test_the_search_finds_the_planted_copies_and_no_others():
    pictures = [picture(number) for number in range(600)]
    pictures += [image.resize((30, 20)) for image in pictures[:100]]
    pictures += [Image.new("RGB", (9, 9), grey) for grey in ("white", "grey")]
    thumbnails = np.array([thumbnail(np.array(image)) for image in pictures])
    pairs = duplicate_pairs(np.arange(702).astype(str), thumbnails)
    assert components(702, [pairs]).tolist() == [*range(600), *range(100), 700, 701]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=20))
def test_components_equal_those_of_scipy(links):
    pairs = np.array(links, int).reshape(-1, 2)
    _, peer = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (15, 15)), False)
    assert components(15, [pairs]).tolist() == [peer.tolist().index(label) for label in peer]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(3, 40), min_size=1, max_size=5), st.sampled_from([0.05, 0.2, 0.5]))
def test_every_class_reaches_every_split_in_proportion(counts, test_share):
    classes = np.repeat(np.arange(len(counts)), counts)
    n, shares = len(classes), splits.SplitSettings(0, 0.2, test_share, True).shares()
    positive, allowed = np.eye(len(counts), dtype=bool)[classes], np.ones((n, len(shares)), bool)
    parts = stratify(positive, np.arange(n), allowed, np.full(n, UNPLACED), shares, [""] * n)
    for name, count in enumerate(counts):
        placed = np.bincount(parts[classes == name], minlength=len(shares))
        assert min(placed[0], placed[1], placed[2:].sum()) > 0
        assert np.abs(placed - count * np.array(shares)).max() < 1.5
