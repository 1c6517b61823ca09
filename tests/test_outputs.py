"""Every table and figure, from a small made-up outcome with awkward names."""

import html
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    confusion_matrix,
    roc_auc_score,
)

from regionsvm.bags import offsets_of
from regionsvm.data.dataset import Dataset
from regionsvm.errors import UserError
from regionsvm.evaluation.accuracy import beats_chance, reliability
from regionsvm.evaluation.decision import Decision
from regionsvm.evaluation.outcome import ModelOutcome, Outcome
from regionsvm.figures import diagnostics, figure1, published, report
from regionsvm.figures.ablations import write_ablations
from regionsvm.figures.canvas import pixel_mask, region_mask
from regionsvm.figures.figure1 import pick_examples, pick_failures, write_figure1
from regionsvm.figures.headline import write_headline
from regionsvm.figures.localisation import write_localisation
from regionsvm.figures.summary import write_page, write_summary
from regionsvm.figures.tables import read_estimates, write_scores, write_table1
from regionsvm.figures.text import read_csv, safe_name
from regionsvm.masks.segmentation import Segmentation
from regionsvm.models.base import Prediction
from regionsvm.regions.geometry import Partition, Windows
from regionsvm.stages import results

AWKWARD = ["=1+1", "NA", "$x^$ <b>", "café/{'a'} $(b)"]
SKILLS = {"rblsvm": 1.5, "bow_svm": 0.7, "_my $x^$ <b>": 0.2}
GEOMETRIES = [
    Partition(np.int16([[0, 1]])),
    Windows(np.float32([[0, 0, 0.5, 0.5], [0.2, 0.2, 1, 1], [0, 0.5, 1, 1]])),
]


def made_up(root, classes=AWKWARD, origin="user", skills=SKILLS, seed=0):
    """Image m is a positive of class m modulo the number of classes."""
    generator, n = np.random.default_rng(seed), 4 * len(classes)
    Image.new("RGB", (40, 30)).save(root / "black.png")
    labels = np.where(np.arange(n)[:, None] % len(classes) == np.arange(len(classes)), 1, -1)
    images = np.array([f'={m} <i>"é", $y^$' for m in range(n)])
    files, shapes, splits = np.full(n, "black.png"), np.tile((30, 40), (n, 1)), np.full(n, "test")
    columns = (images, files, images, shapes, splits, np.full(n, -1), labels)
    test = Dataset(root, origin, np.array(classes), *columns)
    geometries = GEOMETRIES * (n // 2)
    offsets, models = offsets_of([len(one) for one in geometries]), {}
    for model, skill in skills.items():
        scores = generator.normal(skill * labels)
        evidence = generator.normal(size=(offsets[-1], len(classes)))
        regions = () if model == "bow_svm" else (evidence, evidence > 0)
        histories = [np.array([[2, 0.01], [1, 0]])] * len(classes) if model == "rblsvm" else []
        chosen = {"C": skill, "starts": ["a", "b"]} if regions else {"C": skill}
        thresholds = np.zeros(len(classes))
        models[model] = ModelOutcome(
            Prediction(scores, *regions),
            chosen,
            10 * skill,
            Decision(thresholds.tolist()),
            histories,
        )
    return Outcome("<b>", test, models, offsets, geometries)


def both(stem):
    return {"csv": stem.with_suffix(".csv"), "markdown": stem.with_suffix(".md")}


def write_tables(outcome, folder):
    others = {name: folder / f"{name}.csv" for name in ("uncertainty", "thresholds")}
    write_table1(outcome, 50, 0, **both(folder / "table1"), latex=folder / "table1.tex", **others)
    write_localisation(outcome, **both(folder / "localisation"))
    return folder


def write_pictures(outcome, folder):
    write_figure1(outcome, [], [], png=folder / "figure1.png", pdf=folder / "figure1.pdf")
    curves = {name: folder / f"{name}.png" for name in ("precision_recall", "convergence")}
    diagnostics.write_curves(outcome, **curves)
    report.write_mistakes(outcome, next(iter(outcome.models)), page=folder / "mistakes.html")


def summarise(folders, origin, folder):
    files = {
        kind: {name: path / f"{kind}.csv" for name, path in folders.items()}
        for kind in ("uncertainty", "localisation")
    }
    masks = {name: file for name, path in folders.items() for file in path.glob("segmentation.csv")}
    write_summary(origin, **files, segmentation=masks, **both(folder / "summary"))


def test_table1_follows_from_the_written_scores(tmp_path):
    outcome = made_up(tmp_path)
    write_scores(outcome, csv=tmp_path / "scores.csv", voc_results=tmp_path / "voc_results")
    write_tables(outcome, tmp_path)
    written, table = read_csv(tmp_path / "scores.csv"), read_csv(tmp_path / "table1.csv")
    assert list(table[0]) == ["model", "class", "ap", "ap_voc07", "C", "starts", "roc_auc"]
    assert len(table) == len(read_csv(tmp_path / "thresholds.csv")) == 12
    for row in table:
        model, name, k = row["model"], row["class"], AWKWARD.index(row["class"])
        own = [one for one in written if (one["model"], one["class"]) == (model, name)]
        scores = [float(one["score"]) for one in own]
        assert scores == outcome.models[model].prediction.scores[:, k].tolist()
        theirs = average_precision_score(outcome.test.labels[:, k], scores)
        assert (float(row["ap"]), float(row["C"])) == pytest.approx((100 * theirs, SKILLS[model]))
        theirs = roc_auc_score(outcome.test.labels[:, k], scores)
        assert float(row["roc_auc"]) == pytest.approx(100 * theirs)
        path = tmp_path / "voc_results" / safe_name(model) / f"comp1_cls_test_{safe_name(name)}.txt"
        assert path.read_text("utf-8").splitlines() == [f"{x['image']} {x['score']}" for x in own]
    assert "\nrblsvm,'=1+1,\"'=0" in (tmp_path / "scores.csv").read_text("utf-8")


@pytest.mark.parametrize("origin", ["voc2007", "demo", "user"])
def test_published_rows_stand_only_beside_the_full_voc(tmp_path, origin):
    skills = {"bow_svm": 0, "rblsvm": 9, "other": 0}
    write_tables(made_up(tmp_path, published.CLASSES, origin, skills), tmp_path)
    summarise({"paper": tmp_path}, origin, tmp_path)
    for name in ("table1.md", "table1.tex", "summary.md"):
        text = (tmp_path / name).read_text("utf-8")
        assert ("published" in text, "Synthetic" in text) == (origin == "voc2007", origin == "demo")
    table = (tmp_path / "table1.md").read_text("utf-8")
    assert "| BoW-SVM |" in table
    assert "miSVM" not in table
    assert re.findall(r"\*\*(.*?)\*\*", table) == ["100.0"] * 22


def test_the_published_figures_agree_with_their_printed_means():
    for model, aps in published.APS.items():
        assert np.mean(aps) == pytest.approx(published.MAPS[model], abs=0.06)


def test_a_class_without_positives_is_named_and_left_out(tmp_path):
    outcome = made_up(tmp_path, [f"c{k}" for k in range(45)])
    outcome.test.labels[:, 1] = -1
    write_tables(outcome, tmp_path)
    aps = [row["ap"] for row in read_csv(tmp_path / "table1.csv") if row["model"] == "bow_svm"]
    assert aps.pop(1) == ""
    mean = np.mean([float(ap) for ap in aps])
    assert float(read_csv(tmp_path / "uncertainty.csv")[0]["map"]) == pytest.approx(mean)
    table = (tmp_path / "table1.md").read_text("utf-8")
    assert "positive test image: c1." in table
    assert f"| mean AP | {mean:.1f} |" in table


def test_equal_outcomes_give_equal_bytes_without_dates(tmp_path):
    outcome = made_up(tmp_path, AWKWARD[2:])
    for folder in (tmp_path / "a", tmp_path / "b"):
        write_tables(outcome, folder)
        write_pictures(outcome, folder)
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / x).iterdir()} for x in "ab")
    assert len(first) == 12
    assert first == second
    assert b"Date" not in first["figure1.pdf"]
    assert first["localisation.csv"].count(b"\n") == 1


def test_one_class_and_one_whole_image_model_still_give_every_picture(tmp_path):
    outcome = made_up(tmp_path, ["cat"], skills={"bow_svm": 1})
    write_pictures(outcome, write_tables(outcome, tmp_path / "out"))
    assert len(list((tmp_path / "out").glob("*.png"))) == 3


def test_only_ground_is_veiled(tmp_path):
    outcome = made_up(tmp_path)
    outcome.models["rblsvm"].prediction.figure[5:7, 1] = [True, False]
    picture = region_mask(outcome, "rblsvm", np.zeros((2, 4, 3), np.uint8), row=2, k=1)
    assert not picture[:, :2].any()
    assert ((picture[:, 2:] > 128) & (picture[:, 2:] < 255)).all()


def test_pixel_masks_get_a_column_and_stand_in_the_page_of_mistakes(tmp_path):
    asked, maps = [], np.float32([[[0.5, 0.5]], [[1, 0]], [[0, 1]]])

    def segment(row, k):
        asked.append((row, k))
        return Segmentation(np.array([k, 1 - k]), maps, sharp=True)

    plain = made_up(tmp_path, ["cat", "dog"], skills={"rblsvm": 0.3})
    outcome = replace(plain, segment=segment)
    picture = pixel_mask(outcome, np.zeros((20, 40, 3), np.uint8), row=2, k=1)
    assert picture[10, 5].max() == 0 and picture[10, 35].min() > 128
    widths = []
    for one in (plain, outcome):
        write_figure1(one, [], [], png=tmp_path / "a.png", pdf=tmp_path / "a.pdf")
        with Image.open(tmp_path / "a.png") as drawn:
            widths.append(drawn.width)
    assert widths[1] > 1.8 * widths[0]
    asked.clear()
    report.write_mistakes(outcome, "rblsvm", page=tmp_path / "a.html")
    wrong = (outcome.models["rblsvm"].prediction.scores > 0) != (outcome.test.labels > 0)
    assert sorted(asked) == [tuple(pair) for pair in np.argwhere(wrong)] != []


@pytest.mark.parametrize(
    ("figure", "clear"),
    [([1, 1, 1], [[0, 1, 2], [1]]), ([0, 0, 0], [[], [1]]), ([0, 1, 1], [[1, 2]])],
)
def test_evidence_stands_beside_a_mask_of_all_or_nothing(tmp_path, monkeypatch, figure, clear):
    outcome, drawn = made_up(tmp_path, ["cat"], skills={"rblsvm": 9}), []
    regions = (np.tile(values, 4)[:, None] for values in ([0.0, 2, 1], np.array(figure, bool)))
    fitted = replace(outcome.models["rblsvm"], prediction=Prediction(np.ones((4, 1)), *regions))
    thirds, offsets = [Partition(np.int16([[0, 1, 2]]))] * 4, np.arange(5) * 3
    outcome = replace(
        outcome, models={"rblsvm": fitted, "rblsvm_v": fitted}, offsets=offsets, geometries=thirds
    )
    monkeypatch.setattr(figure1, "_draw", lambda *arguments: drawn.extend(arguments[3:5]))
    write_figure1(outcome, [], [], png=tmp_path / "a.png", pdf=tmp_path / "a.pdf")
    columns, caption = drawn
    pictures = [paint(np.zeros((30, 90, 3), np.uint8), 0, 0) for _, paint in columns]
    assert [np.flatnonzero(picture[15, 15::30, 0] == 0).tolist() for picture in pictures] == clear
    assert ("third" in columns[-1][0]) == ("most evidence" in caption) == (len(clear) == 2)


def test_figure1_picks_masks_of_the_median_size_in_images_with_no_other_class(tmp_path):
    test = made_up(tmp_path, ["a", "b"]).test
    test.labels[:] = [1, -1]
    test.labels[2] = 1
    margins = np.tile([7.0, 6, 5, 4, 3, 2, -1, -2], (2, 1)).T
    shares = np.tile([1, 0.9, 0.6, 0.7, 0.6, 0.3, 0.6, 0.1], (2, 1)).T
    assert pick_examples(test, margins, shares, ["a"], []) == [(0, [3, 4])]


def test_figure1_shows_the_median_failures_of_its_own_classes_if_it_can(tmp_path):
    test = made_up(tmp_path, ["a", "b"]).test
    margins = test.labels.astype(float)
    assert pick_failures(test, margins, [0]) == []
    margins[[0, 2, 4], 0], margins[1, 1], margins[[0, 2, 4], 1] = [-1, -3, -2], -9, [2, 1, 3]
    assert pick_failures(test, margins, [0]) == [(4, 0), (0, 1)]


def test_figure1_picks_bird_the_best_classes_and_their_typical_true_positives(tmp_path):
    test = made_up(tmp_path, ["a", "bird", *"cdefgh"]).test
    scores = test.labels * np.arange(1.0, 33)[:, None] * [-1, -1, -1, 1, 1, 1, 1, 1]
    pick = partial(pick_examples, test, scores, np.zeros(scores.shape))
    rows = pick([], [])
    # No bird is found, so its nearest misses stand in.
    assert rows == [(1, [1, 9]), *((k, [16 + k, 8 + k]) for k in range(3, 8))]
    assert pick(["e"], [test.images[3]]) == [(4, [20, 12]), (3, [3, 19])]
    with pytest.raises(UserError, match=r"no class 'brid'.*'bird'"):
        pick(["brid"], [])
    with pytest.raises(UserError, match="no test image 'x'"):
        pick([], ["x"])


def test_the_page_of_mistakes_is_escaped_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MOST_PICTURES", 4)
    outcome = made_up(tmp_path, skills={"<b>": -3})
    report.write_mistakes(outcome, "<b>", page=tmp_path / "mistakes.html")
    page = (tmp_path / "mistakes.html").read_text("utf-8")
    assert not re.search("<[bi]>", page)
    assert {html.unescape(name) for name in re.findall("<h2>(.*)</h2>", page)} == set(AWKWARD)
    assert page.count("<img") == page.count('src="data:') == 4


def with_one_label(outcome):
    count = len(outcome.test.classes)
    decision = Decision([0] * count, "one_or_none", True, 1, [0] * count)
    models = {name: replace(one, decision=decision) for name, one in outcome.models.items()}
    return replace(outcome, models=models)


def reported(outcome, folder, held_out=None):
    """The terminal's text and the page."""
    estimate = read_estimates(write_tables(outcome, folder) / "uncertainty.csv")["rblsvm", ""]
    files = {name: folder / name for name in ("text", "accuracies", "confusions")}
    headline = write_headline(outcome, "rblsvm", estimate, [], **files)
    files = {"page": folder / "page", "calibration": folder / "calibration.png"}
    report.write_report(outcome, "rblsvm", headline, held_out, None, [], **files)
    return [(folder / name).read_text("utf-8") for name in ("text", "page")]


def test_one_label_leads_with_an_accuracy_that_counts_images_with_no_class(tmp_path):
    outcome = with_one_label(made_up(tmp_path, skills={"rblsvm": 2}))
    labels, scores = outcome.test.labels, outcome.models["rblsvm"].prediction.scores
    labels[:3], scores[:2], scores[5] = -1, -2, -2
    true = np.pad(labels, [(0, 0), (0, 1)]).argmax(axis=1)
    # "No class" wins unless the odds of all classes together pass 1.
    given = np.where(np.exp(scores).sum(axis=1) > 1, scores.argmax(axis=1), scores.shape[1])
    text, page = reported(outcome, tmp_path)
    interval = binomtest(int((true == given).sum()), 16).proportion_ci(method="wilson")
    expected = [np.mean(true == given), *interval, balanced_accuracy_score(true, given)]
    _, *figures = read_csv(tmp_path / "accuracies")[0].values()
    assert [float(figure) / 100 for figure in figures] == pytest.approx(expected)
    assert text.startswith(f"Accuracy {expected[0]:.1%}") and "mAP" not in text
    matrix = confusion_matrix(true, given).astype(str)
    assert [line.split()[-5:] for line in text.splitlines()[-5:]] == matrix.tolist()
    assert re.findall(r"<td[^>]*>(\d+)</td>", page)[:25] == matrix.ravel().tolist()
    assert not re.search("<[bi]>|http", page)


@pytest.mark.parametrize("prepared", [with_one_label, lambda outcome: outcome])
def test_a_model_no_better_than_chance_is_called_that_first(tmp_path, prepared):
    text, page = reported(prepared(made_up(tmp_path, skills={"rblsvm": 0})), tmp_path)
    assert text.startswith("This model is no better than chance")
    assert "</h1>\n<aside>This model is no better than chance" in page


@pytest.mark.parametrize("one_label", [True, False])
def test_the_test_of_chance_keeps_its_level_and_sees_through_a_constant(one_label):
    random, labels = np.random.default_rng(0), np.repeat([[1, -1], [-1, 1]], [54, 6], axis=0)
    passed = [beats_chance(labels, random.normal(size=(60, 2)), one_label) for _ in range(40)]
    assert sum(passed) <= 5
    assert beats_chance(labels, random.normal(2 * labels), one_label)
    assert beats_chance(labels, np.tile([1, -1], (60, 1)), one_label) is False
    for few in (labels[:54], labels[52:55]):
        assert beats_chance(few, few, one_label) is None


def test_calibration_agrees_with_scikit_learn_and_leaves_out_difficult_labels():
    random = np.random.default_rng(0)
    labels, probabilities = random.integers(-1, 2, (50, 3)), random.random((50, 3)) ** 4
    given, hits, cases = reliability(labels, probabilities)
    theirs = calibration_curve(
        labels[labels != 0], probabilities[labels != 0], n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose([hits / cases, given], theirs)


def test_the_report_is_bounded_and_puts_a_wrong_training_label_first(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MOST_EXAMPLES", 5)
    outcome = with_one_label(made_up(tmp_path, [f"c{k}" for k in range(30)]))
    training = replace(outcome.test, images=np.char.add("train", np.arange(120).astype(str)))
    scores = 3.0 * training.labels
    scores[7, 9], scores[2, 4] = 9, 4
    text, page = reported(outcome, tmp_path, (training, scores))
    assert re.findall(r"<small>(train\d+)", page) == ["train7", "train2"]
    assert "Labelled c7. Found c9 (100%). Missed c7 (0%)" in page
    assert page.count("<figure>") == 5 + 12 + 2
    assert "commonest confusions" in text and len(text.splitlines()) == 16


def test_localisation_reads_annotations_and_reaches_the_summary(tmp_path):
    outcome = made_up(tmp_path, ["cat", "dog"], skills={"rblsvm": 1})
    test = replace(outcome.test, images=np.arange(8).astype(str), annotations=str(tmp_path))
    test.files[0] = "0.png"
    Image.new("RGB", (40, 30)).save(tmp_path / "0.png")
    (tmp_path / "Annotations").mkdir()
    (tmp_path / "Annotations" / "0.xml").write_text(
        "<annotation><size><width>40</width><height>30</height></size><object><name>cat</name>"
        "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>20</xmax><ymax>30</ymax></bndbox>"
        "</object></annotation>"
    )
    prediction = outcome.models["rblsvm"].prediction
    prediction.evidence[:2, 0], prediction.figure[:2, 0] = [1, 0], [True, False]
    summarise({"one": write_tables(replace(outcome, test=test), tmp_path)}, "user", tmp_path)
    rows = read_csv(tmp_path / "localisation.csv")
    assert [row["model"] for row in rows] == ["rblsvm", "centre", "whole_image"]
    assert list(rows[0].values()) == ["rblsvm", "cat", "100.0", "100.0", "", "50.0"]
    assert read_csv(tmp_path / "summary.csv")[0]["iou"] == "100.0"


def test_the_summary_has_a_line_of_mask_scores_for_each_experiment(tmp_path):
    write_tables(made_up(tmp_path), tmp_path)
    rows = "method,class,iou,corloc,detection_ap_voc07\ncam,,80,,\ncam,a,40,10,\ncam,b,30,20,\n"
    (tmp_path / "segmentation.csv").write_text(rows)
    summarise({"one": tmp_path}, "user", tmp_path)
    text = (tmp_path / "summary.md").read_text("utf-8")
    assert text.endswith("| experiment | CAM |\n| :-- | --: |\n| one | 50.0 / 15.0 / – |\n")


def test_a_choice_at_the_edge_of_its_grid_is_marked_in_every_table(tmp_path):
    outcome = made_up(tmp_path)
    chosen = {"C": 3, "top": 2, "pairwise": 0, "fixed": 1, "metric": "z", "centred": True}
    others = [{"C": 1, "top": 1, "pairwise": -1, "metric": "a", "centred": False}, {"top": 5}]
    grid = [chosen, *(chosen | other for other in others)]
    outcome.models["rblsvm"] = replace(outcome.models["rblsvm"], chosen=chosen, grid=grid)
    summarise({"one": write_tables(outcome, tmp_path)}, "user", tmp_path)
    assert [row["at_grid_edge"] for row in read_csv(tmp_path / "summary.csv")] == ["", "C", ""]
    assert "edge of the grid: C of RBLSVM." in (tmp_path / "table1.tex").read_text("utf-8")
    for name in ("table1.md", "summary.md"):
        assert (tmp_path / name).read_text("utf-8").count("†") == 2  # the mark and its note


def test_bags_without_pictures_give_every_table_and_page(tmp_path):
    outcome = made_up(tmp_path, ["a", "b"], skills={"rblsvm": 0})
    outcome = replace(outcome, geometries=[], pictures=False)
    (tmp_path / "black.png").unlink()
    _, page = reported(outcome, tmp_path, (outcome.test, -1.0 * outcome.test.labels))
    write_pictures(outcome, tmp_path)
    for text in (page, (tmp_path / "mistakes.html").read_text("utf-8")):
        assert "<figcaption>" in text and "<img" not in text and "yellow line" not in text


def test_tables_over_experiments_and_seeds_give_the_gain_over_each_baseline(tmp_path):
    skills = {"rblsvm": 1.5, "pyramid_svm": 1, "rblsvm_v": 1.2, "bow_svm": 0.7}
    outcomes = [made_up(tmp_path, skills=skills, seed=seed) for seed in range(3)]
    runs = {n: write_tables(outcome, tmp_path / str(n)) for n, outcome in enumerate(outcomes)}
    maps = {model: np.zeros(3) for model in skills}
    for n, folder in runs.items():
        for row in read_csv(folder / "table1.csv"):
            maps[row["model"]][n] += float(row["ap"]) / len(AWKWARD)
    summarise({f"={n}": folder for n, folder in runs.items()}, "user", tmp_path)
    files = [folder / "uncertainty.csv" for folder in runs.values()]
    variants, stem = [("$x^$", f"={n}", x) for n, x in enumerate(files)], tmp_path / "ablations"
    write_ablations("voc2007", uncertainty=variants, **both(stem), png=stem.with_suffix(".png"))
    outcomes[0].test.save(table := tmp_path / "test.npz")
    scores = [tmp_path / f"{n}{model}.npz" for n in runs for model in skills]
    for path, fitted in zip(
        scores, [x for one in outcomes for x in one.models.values()], strict=True
    ):
        np.savez(path, scores=fitted.prediction.scores)
    outputs = both(tmp_path / "seeds") | {"mean_csv": tmp_path / "seeds_mean.csv"}
    results.seeds(table, scores, files, list(skills), list(runs), 50, **outputs)

    for baseline, column in ("bow_svm", "gain"), ("pyramid_svm", "over_pyramid_gain"):
        gains = maps["rblsvm"] - maps[baseline]
        mean = read_estimates(outputs["mean_csv"])["rblsvm", baseline]
        assert mean.low < mean.map == pytest.approx(gains.mean())
        for name in ("summary", "ablations"):
            rows = [row for row in read_csv(tmp_path / f"{name}.csv") if row["model"] == "rblsvm"]
            assert [float(row[column]) for row in rows] == pytest.approx(gains)
            assert [float(row["val_map"]) for row in rows] == [15] * 3
        for name, gain in ("summary", gains[2]), ("ablations", gains[2]), ("seeds", gains.mean()):
            text = (tmp_path / f"{name}.md").read_text("utf-8")
            assert f"RBLSVM − {published.title(baseline)} |" in text and f"| {gain:+.1f} (" in text
    row, own = read_csv(tmp_path / "seeds.csv")[0], maps["bow_svm"]
    expected = [own.mean(), own.std(ddof=1), own.min(), own.max(), *own]
    assert [float(cell) for cell in [*row.values()][2:]] == pytest.approx(expected)
    released = "experiment,model,map,low,high,map_voc07,val_map,gain,gain_low,gain_high,classes_won"
    assert (tmp_path / "summary.csv").read_text("utf-8").startswith(f"{released},pointing,iou,")


@pytest.mark.parametrize("saved", ["=<b>", "NA", "1"])
def test_the_page_shows_the_saved_models_thresholds_with_names_as_text(tmp_path, saved):
    write_tables(made_up(tmp_path, skills={saved: 9, "2": -9}), tmp_path)
    manifest = {"settings": {"export": saved}, "cost": {}, "data": {}, "code": {}, "libraries": {}}
    inputs = {"tables": [tmp_path / "table1.md"], "thresholds": tmp_path / "thresholds.csv"}
    write_page(manifest, **inputs, page=tmp_path / "tables.html")
    page = (tmp_path / "tables.html").read_text("utf-8")
    assert "<b>" not in page
    cells = re.findall("<td[^>]*>(.*)</td>", page.partition("The saved model")[2])
    expected = [cell for name in AWKWARD for cell in (name, *["100.0"] * 3)]
    assert [html.unescape(cell) for cell in cells] == expected
