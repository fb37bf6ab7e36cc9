"""The review page, in Chromium."""

import json
import re
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from labelsieve.artifacts.answers import AnswerLog, key_text
from labelsieve.artifacts.run import load_run
from labelsieve.client.runs import publish
from labelsieve.errors import InputError, PreconditionError, UnavailableError
from labelsieve.remote.screening import RemoteScreening
from labelsieve.review.live import LiveReview
from labelsieve.review.web import ReviewPage, listen, web_server
from labelsieve.settings import Settings
from labelsieve.stack import connect
from tests.review.runs import scan_colours, scan_renamed
from tests.support.pictures import picture
from tests.support.processes import COMMAND, wait_for

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def screening():
    with connect(Settings(), ["screening"]) as connections:
        yield RemoteScreening(connections.to("screening"))


@pytest.fixture
def review(screening):
    """`review(folder)` serves the page in this process, and returns its address."""
    with ExitStack() as stack:

        def start(folder, screening=screening):
            session, listener = (
                LiveReview(folder, screening, publish),
                stack.enter_context(listen(0)),
            )
            stack.enter_context(session.refitting())
            page = ReviewPage(session)
            server = web_server(page)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/?token={page.token}"

        yield start


@contextmanager
def review_command(folder):
    with subprocess.Popen(
        [*COMMAND, "review", folder], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def shown(tab):
    """The id and the class in question, once the image is there."""
    expect(tab.locator("#image")).to_have_js_property("naturalWidth", 8)
    return tab.text_content("#image-id"), tab.get_attribute("#name", "title")


def press(tab, key):
    """Answer the question that is shown, wait for the page to move on, and return the question."""
    question, before = shown(tab), tab.text_content("#last")
    tab.keyboard.press(key)
    expect(tab.locator("#last")).not_to_have_text(before)
    return question


def stop_the_clock(tab):
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)


def logged(folder):
    return [(answer.id, answer.label, answer.verdict) for answer in AnswerLog(folder).answers()]


def request(address, path, body=None):
    connection = HTTPConnection(urlsplit(address).netloc)
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    return response.status, response.read()


def test_each_key_is_on_disk_when_the_page_moves_on_and_undo_takes_it_back(scanned, review, tabs):
    tab, expected = tabs(review(scanned.folder)), []
    for key, verdict in [("y", "yes"), ("N", "no"), ("u", "unsure")]:
        expected.append((*press(tab, key), verdict))
        assert logged(scanned.folder) == expected
    expect(tab.locator("#answered")).to_have_text("3")
    expect(tab.locator("#interval")).to_have_text(re.compile(r"\d+ to \d+"))
    tab.reload()
    for _ in range(2):
        press(tab, "z")
        assert shown(tab) == expected.pop()[:2]
        assert logged(scanned.folder) == expected


def test_the_examples_are_other_images_that_really_are_of_the_class(scanned, review, tabs):
    tab = tabs(review(scanned.folder))
    name, label = shown(tab)
    ids = dict(zip(map(key_text, scanned.run.evidence.keys), scanned.run.ids, strict=True))
    sources = [image.get_attribute("src") for image in tab.locator("#examples img").all()]
    examples = {ids[source[7:23]] for source in sources} - {name}
    assert [scanned.truth[example] for example in examples] == [label] * 4


def test_typing_names_any_class_and_nothing_else(scanned, review, tabs):
    tab = tabs(review(scanned.folder))
    name, label = shown(tab)
    other = "green" if label != "green" else "blue"
    tab.keyboard.type("t\nnynz\n")
    expect(tab.locator("#matches")).to_have_text("No such class")
    tab.keyboard.press("Escape")
    tab.keyboard.type(f"t{other[:2].upper()}")
    press(tab, "Enter")
    assert logged(scanned.folder) == [(name, label, "no"), (name, other, "yes")]


def test_the_grid_confirms_many_at_once_and_is_undone_at_once(scanned, review, tabs):
    tab = tabs(review(scanned.folder))
    _, label = shown(tab)
    stop_the_clock(tab)
    tab.keyboard.press("g")
    tiles = tab.locator("#grid button")
    expect(tiles).to_have_count(24)
    names = [tile.get_attribute("title") for tile in tiles.all()]
    for key in ("ArrowDown", "Space", "ArrowRight", "u"):
        tab.keyboard.press(key)
    tiles.first.click()
    tab.clock.run_for(1000)
    tab.keyboard.press("Enter")
    expect(tiles.first).not_to_have_attribute("title", names[0])
    rest = {tile.get_attribute("title") for tile in tiles.all()}
    assert 0 < len(rest) < 24
    assert rest.isdisjoint(names)
    tab.keyboard.press("Enter")  # Too soon for anybody to have looked at these.
    marks = {0: "no", 6: "no", 7: "unsure"}
    assert logged(scanned.folder) == [(n, label, marks.get(i, "yes")) for i, n in enumerate(names)]
    tab.keyboard.press("z")
    expect(tab.locator("#tally")).to_have_text("Save 21 yes, 2 no, 1 unsure")
    assert logged(scanned.folder) == []


def test_a_double_click_answers_once(scanned, review, tabs):
    tab = tabs(review(scanned.folder))
    first = shown(tab)
    stop_the_clock(tab)
    tab.click("#yes")
    expect(tab.locator("#last")).to_contain_text(first[0])
    second = shown(tab)
    tab.dispatch_event("#yes", "click", {"detail": 2})
    press(tab, "u")
    assert logged(scanned.folder) == [(*first, "yes"), (*second, "unsure")]


def test_two_tabs_keep_both_their_answers_and_undo_only_their_own(scanned, review, tabs):
    address = review(scanned.folder)
    one, two = tabs(address), tabs(address)
    press(one, "y")
    press(two, "u")
    kept = press(two, "y")
    press(one, "z")
    assert len(logged(scanned.folder)) == 2
    assert logged(scanned.folder)[1] == (*kept, "yes")


def test_answers_do_not_wait_for_a_refit_and_outlast_its_failure(scanned, review, tabs, screening):
    started, release, broken = threading.Event(), threading.Event(), [True]

    def audit(evidence):
        started.set()
        assert release.wait(120)
        if broken:
            raise UnavailableError("screening is down")
        return screening.audit(evidence)

    tab = tabs(review(scanned.folder, SimpleNamespace(audit=audit)))
    asked = [press(tab, "y")]
    assert started.wait(60)
    asked += [press(tab, "y") for _ in range(11)]
    assert len(set(asked)) == 12
    assert sum(a.doubt is not None for a in AnswerLog(scanned.folder).answers()) == 1
    release.set()
    expect(tab.locator("#problem")).to_contain_text("screening is down")
    broken.clear()
    summary = scanned.folder / "summary.json"
    wait_for(lambda: json.loads(summary.read_text())["answered"] == 12, "the scores to follow")


def test_a_scan_during_the_review_is_taken_in(scanned, review, tabs):
    tab = tabs(review(scanned.folder))
    name, _ = press(tab, "y")
    for image in scanned.data.glob("*/*"):
        if image != scanned.data / name:
            image.unlink()
    (scanned.data / "new").mkdir()
    (scanned.data / "new/one.png").write_bytes(picture("red", 1000))
    scan_colours(scanned.data, scanned.folder, listed=scanned.run.evidence.classes)
    expect(tab.locator("#image-id")).to_have_text("new/one.png")
    press(tab, "y")
    expect(tab.locator("#done")).to_be_visible()
    assert [entry[0] for entry in logged(scanned.folder)] == [name, "new/one.png"]


def test_changed_images_are_never_shown_as_the_scanned_ones(scanned, review, tabs):
    for name in scanned.run.ids[1:]:
        (scanned.data / name).write_bytes(picture("red", 1000))
    tab = tabs(review(scanned.folder))
    assert shown(tab)[0] == scanned.run.ids[0]
    expect(tab.locator("#problem")).to_contain_text("changed since the scan")


def test_labels_and_ids_stay_text(tmp_path, review, tabs):
    labels = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "__proto__"]
    scan_renamed(tmp_path, labels, name="<b>{}.png")
    tab = tabs(review(tmp_path / "run"))
    tab.keyboard.type("t" if shown(tab) else "")
    assert {line.split(" (")[0] for line in tab.locator("#matches li").all_inner_texts()} == {
        *labels
    }
    tab.keyboard.press("Escape")
    name, label = press(tab, "y")
    assert name.startswith("<b>") and logged(tmp_path / "run") == [(name, label, "yes")]


def test_everything_needs_the_token_and_only_the_runs_images_are_served(scanned, review):
    address = review(scanned.folder)
    token, image = urlsplit(address).query, f"/image/{key_text(scanned.run.evidence.keys[0])}"
    for query in ("", "token=", "token=%C3%A9", token[:-1]):
        for path, body in [("/", None), (image, None), ("/queue", "{}"), ("/answer", "{}")]:
            assert request(address, f"{path}?{query}", body)[0] == 403
    assert request(address, f"{image}?{token}")[1].startswith(b"\xff\xd8")
    for path in ("/image/" + "0" * 16, "/image/..%2Fmanifest.json", "/manifest.json", "/image/-1"):
        assert request(address, f"{path}?{token}")[0] == 404
    for body in ("", "[]", '{"id": "12345678", "answers": [{"key": "x"}]}'):
        assert request(address, f"/answer?{token}", body)[0] == 400
    assert logged(scanned.folder) == []


def test_a_taken_port_and_missing_data_are_clear_errors(scanned, screening):
    with listen(0) as first, pytest.raises(InputError, match="--port"):
        assert first.getsockname()[0] == "127.0.0.1" and first.family == socket.AF_INET
        listen(first.getsockname()[1])
    shutil.rmtree(scanned.data)
    with pytest.raises(PreconditionError, match="keeps the answers"):
        LiveReview(scanned.folder, screening, publish)


def test_the_command_survives_a_kill_and_rescoring_follows_a_stop(scanned, tabs):
    with review_command(scanned.folder) as (process, address):
        tab = tabs(address)
        first = press(tab, "y")
        process.kill()
        process.wait()
        unsaved = shown(tab)
        tab.keyboard.press("y")
        expect(tab.locator("#problem")).to_contain_text("not running")
        assert shown(tab) == unsaved
    with review_command(scanned.folder) as (process, address):
        second = press(tabs(address), "n")
        process.send_signal(signal.SIGINT)
        assert "Wrong labels left: about" in process.stdout.read()
        assert process.wait() == 0
    assert first != second
    assert logged(scanned.folder) == [(*first, "yes"), (*second, "no")]
    assert len(load_run(scanned.folder).evidence.answers.rows) == 2
