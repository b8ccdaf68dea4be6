"""The report, in a real browser."""

import pytest

from stillyou.errors import StillyouError

NAME = '<img src=x onerror="document.title=1">'


@pytest.fixture
def page(browser):
    return browser.new_page()


def test_the_report_is_whole_in_one_file(stillyou, enrol, data, gallery, page, tmp_path):
    enrol("a", name=NAME)
    clips = [data / "clips" / f"person-{name}.mkv" for name in ("a-no", "a-yes", "b-milk", "b-sorry", "d-eat")]
    done = stillyou("search", *clips, tmp_path / "<b>gone.mp4", "--report", tmp_path / "found.html", "--top", 2)
    assert done.status == 1 and "Near misses" in done.out
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "found.html").as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.title() == "stillyou: 2 sightings"
    assert NAME in page.inner_text("#sighting-1 h3") and "<b>gone.mp4" in page.inner_text(".problems")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("#sighting-1 figcaption").all_inner_texts()[:2] == ["Enrolment photo", "Camera view 1"]
    page.locator("#timeline a").last.click()
    assert "#sighting-" in page.url
    assert (
        "Below the threshold" in page.inner_text(".near-misses") and page.locator(".near-misses img").count() == 1 + 2
    )
    page.locator("#sighting-1 dl a").click()
    assert page.locator(".sheet").count() == 1 and "Generated" in page.inner_text(".sheet:target")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    assert gallery.value("SELECT count(*) FROM sightings") == 2
    assert '"near_misses": 2' in gallery.value("SELECT detail FROM audit WHERE action = 'search'")


def test_a_report_survives_the_failure_of_its_age_sheets(stillyou, enrol, photo, tmp_path, monkeypatch):
    def gone(*_):
        raise StillyouError("the GPU is out of memory.")

    enrol("a")
    monkeypatch.setattr("stillyou.tools.report.load_models", gone)
    done = stillyou("search", photo["a"], "--report", tmp_path / "found.html")
    assert done.status == 0 and "lacks age sheets" in done.err and "1 sighting" in (tmp_path / "found.html").read_text()
