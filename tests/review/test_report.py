import dataclasses
import shutil

import numpy as np
import pytest

from labelsieve.artifacts.scores import score_table
from labelsieve.artifacts.summary import summarize
from labelsieve.cli.printing import print_summary
from labelsieve.client.runs import publish
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ConfusedPair
from labelsieve.pages import about, bounds, percent
from labelsieve.pipeline.run_images import RunImages
from labelsieve.report import write_report
from labelsieve.report.content import choose
from tests.review.runs import scan_colours, scan_renamed
from tests.support.pictures import COLOURS, picture


def test_the_report_stands_alone_and_shows_every_kind_of_finding(scanned, tmp_path, tabs):
    shutil.copy(scanned.data / "red/00001.png", scanned.data / "blue/copy.png")
    (scanned.data / "red/broken.png").write_bytes(b"")
    run = scan_colours(scanned.data, scanned.folder)
    outlier = np.arange(len(run.scored)) == 3
    run = dataclasses.replace(run, findings=dataclasses.replace(run.findings, outlier=outlier))
    _, summary = publish(run, scanned.folder)
    mailed = shutil.copy(scanned.folder / "report.html", tmp_path / "mailed.html")
    shutil.rmtree(scanned.data)

    tab = tabs(mailed.as_uri())
    assert percent(summary.noise_rate) in tab.inner_text("h1")
    assert tab.inner_text(".range") == bounds(summary.noise_range) != ""
    cards = [card.split() for card in tab.locator("#worst figcaption").all_inner_texts()]
    wrong = {name: true for name, true in scanned.truth.items() if not name.startswith(true)}
    assert {card[-1]: card[2] for card in cards} == wrong | {"blue/copy.png": "red"}
    assert all(card[-1].startswith(card[0]) for card in cards)
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
    assert tab.locator("#worst img").count() == 10
    assert tab.locator("#classes tr").count() == 4
    assert tab.locator("#pairs article").count() == len(summary.confused_pairs)
    assert "2 copies, labels conflict" in tab.inner_text("#duplicates")
    assert tab.locator("#outliers img").count() == 1
    assert "red/broken.png\tthe file is empty" in tab.inner_text("#skipped")
    assert f"{summary.segments['noisy']} noisy" in tab.inner_text("#histogram")
    assert str(tmp_path) not in mailed.read_text(encoding="utf-8")
    tab.set_viewport_size({"width": 380, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380


def test_labels_and_ids_stay_text(tmp_path, tabs):
    labels = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}"]
    scan_renamed(tmp_path, labels, name='"><b>{}.png')
    tab = tabs((tmp_path / "run/report.html").as_uri())
    assert set(tab.locator("#classes td:first-child").all_inner_texts()) == set(labels)
    assert tab.locator("script, [onerror]").count() == 0


def test_an_unlabelled_run_shows_suggestions(tmp_path):
    (tmp_path / "data").mkdir()
    for number, colour in enumerate([*COLOURS] * 4):
        (tmp_path / f"data/{number}.png").write_bytes(picture(colour, number))
    listed = ClassList(classes=tuple(ClassSpec(label=colour) for colour in COLOURS))
    scan_colours(tmp_path / "data", tmp_path / "run", listed=listed)
    report = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "Suggested labels for 12 images" in report
    assert report.count("<img") == 12 and "look wrong" not in report


def test_the_report_is_written_without_its_images_and_says_why(scanned):
    def report(run):
        publish(run, scanned.folder)
        return (scanned.folder / "report.html").read_text(encoding="utf-8")

    (scanned.data / "green/00000.png").write_bytes(picture("blue", 1000))
    assert "1 image cannot be shown: the image has changed" in report(scanned.run)
    assert "data in memory" in report(dataclasses.replace(scanned.run, origin=None))
    shutil.rmtree(scanned.data)
    assert "No images are shown" in report(scanned.run)
    assert str(scanned.data) not in report(scanned.run)


def test_the_size_does_not_follow_the_rows(scanned, tmp_path):
    def report_of(copies):
        def repeated(record):
            arrays = {k: v for k, v in vars(record).items() if isinstance(v, np.ndarray)}
            return dataclasses.replace(
                record, **{k: v.repeat(copies, 0) for k, v in arrays.items()}
            )

        run = scanned.run
        run = dataclasses.replace(
            run,
            origin=None,
            ids=np.repeat(run.ids, copies).tolist(),
            labels=np.repeat(run.labels, copies).tolist(),
            splits=run.splits.repeat(copies),
            evidence=repeated(run.evidence),
            findings=dataclasses.replace(
                repeated(run.findings), posterior=repeated(run.findings.posterior)
            ),
        )
        scores = score_table(run)
        summary = summarize(run, scores)
        bars = choose(scores, summary).histogram
        assert sum(sum(bar.segments.values()) for bar in bars) == 90 * copies
        write_report(tmp_path / "report.html", run, scores, summary, None)
        return (tmp_path / "report.html").stat().st_size

    assert report_of(1000) < 1.05 * report_of(100)


def test_shares_are_not_rounded_to_none_or_all():
    shares = [0, 0.0004, 0.034, 0.42, 0.996, 1]
    assert [percent(share) for share in shares] == ["0%", "<0.1%", "3.4%", "42%", ">99%", "100%"]


@pytest.mark.parametrize(
    ("rate", "ends", "words"),
    [
        (0.123, [0.081, 0.19], "About 12% The true share is likely between 8.1% and 19%."),
        (0.0004, [0, 0.021], "Under 0.1% The true share is likely at most 2.1%."),
        (0.1, [0.1, 0.102], "About 10% The true share is likely at most 10%."),
        (0.4, [0.01, 0.99], "The scan cannot tell how many "),
        (0, [0, 0.0002], "Under 0.1% "),
    ],
)
def test_an_estimate_is_never_none(rate, ends, words):
    assert f"{about(rate, ends)} {bounds(ends)}" == words


def test_a_clean_set_still_shows_its_most_doubtful_labels(tmp_path):
    for colour in COLOURS:
        (tmp_path / "data" / colour).mkdir(parents=True)
        for number in range(20):
            (tmp_path / f"data/{colour}/{number}.png").write_bytes(picture(colour, number))
    run = scan_colours(tmp_path / "data", tmp_path / "run")
    scores = score_table(run)
    content = choose(scores, summarize(run, scores))
    assert (content.worst, content.doubtful) == ([], scores.slice(0, 24).to_pylist())
    assert (tmp_path / "run/report.html").read_text(encoding="utf-8").count("<img") >= 24


def test_images_are_found_by_id_after_the_source_has_changed(scanned):
    first, second, third = (scanned.data / name for name in scanned.run.ids[:3])
    first.rename(first.with_name("0.png"))
    second.write_bytes(picture("red", 1000))
    images = RunImages(scanned.run)
    assert images.changes() == "1 added, 1 removed"
    kept, changed, gone = images.read([2, 1, 0])
    assert kept == third.read_bytes()
    assert "changed" in str(changed) and "gone" in str(gone)


def test_the_size_of_a_class_that_may_be_another_is_not_called_mistakes(scanned, capsys):
    pairs = [
        ConfusedPair(label="sofa", suggested="couch", rows=110, same_class=True),
        ConfusedPair(label="cat", suggested="dog", rows=7),
    ]
    summary = summarize(scanned.run, score_table(scanned.run))
    print_summary(summary.model_copy(update={"confused_pairs": pairs, "notes": ["a\x1b[2Jb"]}))
    printed = capsys.readouterr().out.splitlines()
    assert "Most mixed up: cat should be dog (7)" in printed
    assert "May be one class: couch and sofa" in printed
    assert "Note: a [2Jb" in printed
