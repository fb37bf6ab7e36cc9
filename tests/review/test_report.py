import dataclasses
import shlex
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from labelsieve.artifacts.answers import Action, Answer, AnswerLog, key_text
from labelsieve.artifacts.scores import score_table
from labelsieve.artifacts.summary import summarize
from labelsieve.cli.main import app
from labelsieve.cli.printing import print_summary
from labelsieve.client.runs import publish
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ConfusedPair
from labelsieve.domain.fingerprint import Flaw
from labelsieve.errors import OutageError
from labelsieve.pages import about, bounds, percent
from labelsieve.pipeline.run_images import RunImages
from labelsieve.report import write_report
from labelsieve.report.content import choose
from tests.review.runs import read_rows, scan_colours, scan_renamed
from tests.support.pictures import COLOURS, picture, write_class_folders

LONG = ["HerbaceousVegetation", "great_white_shark_juvenile", "it's a $(sofa)"]
WORD_BREAKS = """[...document.querySelectorAll("bdi")].flatMap(name => [...name.childNodes])
    .filter(text => text.data && text.parentNode.checkVisibility())
    .flatMap(text => [...text.data.matchAll(/[A-Za-z]+/g)].filter(word => {
        const range = new Range();
        range.setStart(text, word.index);
        range.setEnd(text, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0]))"""


def with_findings(run, **changes):
    return dataclasses.replace(run, findings=dataclasses.replace(run.findings, **changes))


def ids_in(tab, where):
    return [text.split()[-1] for text in tab.locator(f"{where} .id:visible").all_inner_texts()]


def commands_in(tab, where):
    return [shlex.split(text) for text in tab.locator(f"{where} .command code").all_inner_texts()]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A run with 30 wrong labels, long class names and long paths."""
    root = tmp_path_factory.mktemp("large")
    scan_renamed(root, LONG, name="site_north_2021_camera_07_frame_{:03}_uncropped.png", each=100)
    return (root / "run/report.html").as_uri()


def test_the_first_screen_has_one_count_the_worst_classes_and_the_next_commands(scanned, tabs):
    summary = summarize(scanned.run, score_table(scanned.run))
    tab = tabs((scanned.folder / "report.html").as_uri())
    assert percent(summary.noise_rate) in tab.inner_text("h1")
    assert tab.inner_text(".range") == bounds(summary.noise_range) != ""
    assert tab.inner_text("#counts b") == "9 of 90 labels are flagged"
    assert "noisy" not in tab.inner_text("body")
    assert tab.locator(".ranked bdi").all_inner_texts() == [c.label for c in summary.classes]
    assert commands_in(tab, "#next") == [
        ["labelsieve", "review", "run"],
        ["labelsieve", "export", "run", "--to", "run-fixed"],
    ]
    assert tab.locator("#worst img").first.bounding_box()["y"] < tab.viewport_size["height"]

    cards = [card.split() for card in tab.locator("#worst figcaption").all_inner_texts()]
    wrong = {name: true for name, true in scanned.truth.items() if not name.startswith(true)}
    assert {card[-1]: card[-2] for card in cards} == wrong
    assert all(
        card[:2] == ["Given", card[-1].split("/")[0]] and card[3] == "guess" for card in cards
    )


def test_each_finding_comes_with_a_command_that_removes_what_it_shows(tmp_path, tabs, monkeypatch):
    data, folder = tmp_path / "data", tmp_path / "-my 'run'"
    write_class_folders(data / "train")
    write_class_folders(data / "test", 2, first_seed=501)
    shutil.copy(data / "train/red/00001.png", data / "train/red/copy.png")
    shutil.copy(data / "train/red/00002.png", data / "test/red/leak.png")
    (data / "train/red/broken.png").write_bytes(b"")
    run = scan_colours(data, folder)
    ids = np.array(run.ids)[run.scored]
    flaw = np.where(ids == "train/red/00004.png", Flaw.BLURRED, Flaw.NONE).astype(np.uint8)
    run = dataclasses.replace(run, evidence=dataclasses.replace(run.evidence, flaw=flaw))
    monkeypatch.chdir(tmp_path)
    publish(with_findings(run, outlier=ids == "train/red/00003.png"), folder)
    mailed = shutil.copy(folder / "report.html", tmp_path / "mailed.html")
    assert str(tmp_path) not in mailed.read_text(encoding="utf-8")

    tab = tabs(mailed.as_uri())
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
    assert ids_in(tab, "#leaks") == ["test/red/leak.png", "train/red/00002.png"]
    assert tab.locator("#leaks mark").all_inner_texts() == ["test", "train"]
    left, right = (image.bounding_box() for image in tab.locator("#leaks img").all())
    assert left["y"] == right["y"]
    assert "train/red/broken.png\tthe file is empty" in tab.inner_text("#skipped")
    assert commands_in(tab, "#next")[-1][-1] == "copies,leaks,outliers,flawed,unreadable"
    assert "blurred" in tab.inner_text("#flaws figure")
    for section in ("#duplicates", "#leaks", "#outliers", "#flaws", "#worst"):
        ((_, *command),) = commands_in(tab, section)
        assert CliRunner().invoke(app, [*command, "--overwrite"]).exit_code == 0
        changes = read_rows(tmp_path / "-my 'run'-clean/changes.csv")
        dropped = {row["id"] for row in changes if not row["new_label"]}
        assert dropped == set(ids_in(tab, f"{section} figure:not(:has(.stays))")) != set()


def test_twin_classes_come_with_the_command_that_merges_them(tmp_path, tabs, monkeypatch):
    run = scan_renamed(tmp_path, LONG)
    twins = [ConfusedPair(label=LONG[2], suggested=LONG[0], rows=10, same_class=True)]
    overview = run.findings.overview.model_copy(update={"confused_pairs": twins})
    publish(with_findings(run, overview=overview), tmp_path / "run")
    tab = tabs((tmp_path / "run/report.html").as_uri())
    assert tab.locator("#twins figure b").all_inner_texts() == [LONG[2]] * 2 + [LONG[0]] * 2
    monkeypatch.chdir(tmp_path)
    for _, *command in reversed(commands_in(tab, "#twins")):
        assert CliRunner().invoke(app, command).exit_code == 0
    tab.reload()
    assert set(tab.locator("#classes th bdi").all_inner_texts()) == set(LONG[:2])


def test_a_class_leads_to_its_suspects_and_a_picture_enlarges_by_keyboard(large, tabs):
    tab = tabs(large)
    assert tab.locator("#classes img:visible").count() == 0
    label = tab.locator(".ranked bdi").nth(1).inner_text()
    tab.locator(".ranked").nth(1).press("Enter")
    assert tab.locator("#classes .wrong:visible").all_inner_texts() == [label] * 10
    button = tab.locator("#classes button:visible").first
    small = button.bounding_box()
    assert 0 < small["y"] < tab.viewport_size["height"]
    button.press("Enter")
    assert tab.locator(":popover-open img").bounding_box()["width"] > 2.5 * small["width"]
    tab.keyboard.press("Escape")
    assert button.bounding_box() == small


def test_print_drops_no_suspect(large, tabs):
    tab = tabs(large)
    assert len(ids_in(tab, "#worst")) == 24
    tab.emulate_media(media="print")
    assert len(printed := ids_in(tab, "#worst")) == 30
    tab.emulate_media(media="screen")
    tab.click("#worst summary")
    assert ids_in(tab, "#worst") == printed


@pytest.mark.parametrize("width", [360, 1280])
def test_names_can_be_read_whole_and_break_only_between_words(large, tabs, width):
    tab = tabs(large)
    tab.click(".ranked")
    tab.set_viewport_size({"width": width, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate(WORD_BREAKS) == []
    clipped = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
    assert tab.locator("figcaption p:visible").evaluate_all(clipped) == 0


def test_labels_and_ids_stay_text(tmp_path, tabs):
    labels = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}"]
    scan_renamed(tmp_path, labels, name='"><b>{}.png')
    tab = tabs((tmp_path / "run/report.html").as_uri())
    assert set(tab.locator("#classes th bdi").all_inner_texts()) == set(labels)
    assert tab.locator("script, [onerror]").count() == 0


def test_an_unlabelled_run_counts_what_a_person_has_labelled(tmp_path, tabs):
    (tmp_path / "data").mkdir()
    for number, colour in enumerate([*COLOURS] * 4):
        (tmp_path / f"data/{number}.png").write_bytes(picture(colour, number))
    listed = ClassList(classes=tuple(ClassSpec(label=colour) for colour in COLOURS))
    run = scan_colours(tmp_path / "data", tmp_path / "run", listed=listed)
    tab = tabs((tmp_path / "run/report.html").as_uri())
    assert tab.inner_text("h1") == "Suggested labels for 12 images"

    keys = dict(zip(run.ids, map(key_text, run.evidence.keys), strict=True))
    said = [("0.png", "red", "yes"), ("1.png", "green", "yes"), ("2.png", "", "none")]
    AnswerLog(tmp_path / "run").append(Action(answers=[Answer(keys[a[0]], *a) for a in said]))
    scan_colours(tmp_path / "data", tmp_path / "run", listed=listed)
    tab.reload()
    assert tab.inner_text("h1") == "Suggested labels for 9 images"
    assert "labelled 2 images. 1 is answered as of no class" in tab.inner_text("#progress")
    assert set(ids_in(tab, "#unlabelled")) == {f"{number}.png" for number in range(3, 12)}
    assert "red\t1\t3" in tab.inner_text("#suggestions")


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
        assert sum(bar.rows for bar in choose(run, scores, summary).histogram) == 90 * copies
        write_report(tmp_path / "report.html", run, scores, summary, None, tmp_path)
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
        (0.1, [0.1, 0.102], "About 10% "),
        (0.4, [0.01, 0.99], "The scan cannot tell how many "),
        (0, [0, 0.0002], "Under 0.1% "),
    ],
)
def test_an_estimate_is_never_none(rate, ends, words):
    assert f"{about(rate, ends)} {bounds(ends)}" == words


def test_a_clean_set_still_shows_its_most_doubtful_labels(tmp_path, tabs):
    for colour in COLOURS:
        (tmp_path / "data" / colour).mkdir(parents=True)
        for number in range(25):
            (tmp_path / f"data/{colour}/{number}.png").write_bytes(picture(colour, number))
    run = scan_colours(tmp_path / "data", tmp_path / "run")
    tab = tabs((tmp_path / "run/report.html").as_uri())
    assert tab.locator("#worst").count() == 0
    assert ids_in(tab, "#doubtful") == score_table(run)["id"].to_pylist()[:60]


def test_images_are_found_by_id_after_the_source_has_changed(scanned):
    first, second, third = (scanned.data / name for name in scanned.run.ids[:3])
    first.rename(first.with_name("0.png"))
    second.write_bytes(picture("red", 1000))
    images = RunImages(scanned.run)
    assert images.changes() == "1 added, 1 removed"
    kept, changed, gone = images.read([2, 1, 0])
    assert kept == third.read_bytes()
    assert "changed" in str(changed) and "gone" in str(gone)


def test_an_outage_costs_a_page_its_pictures_and_stops_what_needs_the_images(scanned):
    dataset = RunImages(scanned.run).dataset

    def read(rows):
        yield from dataset.read(rows[:8])
        raise OutageError("cannot read s3://private/a.png")

    images = RunImages(scanned.run, dataclasses.replace(dataset, read=read))
    found = list(images.thumbnails(range(10), 32))
    assert all(isinstance(image, bytes) for image in found[:8])
    assert list(map(str, found[8:])) == ["the object store does not answer"] * 2
    with pytest.raises(OutageError):
        list(images.read(range(10)))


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
