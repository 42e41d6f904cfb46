"""The HTML report, in a real browser."""

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from support.running import EXAMPLE, HOSTILE

pytestmark = [pytest.mark.charts, pytest.mark.heavy]


@pytest.fixture(scope="module")
def page_file(fabdiff, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    fabdiff("report", EXAMPLE, "--format=html", "--note", HOSTILE, "--out", path)
    return path


@pytest.fixture
def page(browser, page_file):
    browser.get(page_file.as_uri())
    yield browser
    assert browser.get_log("browser") == []


def labels_shown(page):
    labels = page.find_elements(By.CSS_SELECTOR, ".entry summary b")
    return [label.text for label in labels if label.is_displayed()]


def test_the_filter_goes_by_words_and_by_verdict(page):
    assert len(labels_shown(page)) == 4
    words = page.find_element(By.NAME, "words")
    words.send_keys("128 OVERRUN", Keys.ENTER)
    assert labels_shown(page) == ["overrun, verbs, epoll, 128 B"]
    words.send_keys(Keys.BACKSPACE * len(" OVERRUN"))
    page.find_element(By.CSS_SELECTOR, "[value=better]").click()
    assert labels_shown(page) == ["stream, verbs, epoll, 128 B"]
    assert page.find_element(By.TAG_NAME, "output").text == "1 of 4 shown"


@pytest.mark.parametrize("width", [360, 1280])
def test_a_cell_opens_to_its_evidence_within_the_window(page, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    entry = page.find_element(By.CSS_SELECTOR, ".entry.better")
    assert "655 ms" not in entry.text
    entry.find_element(By.TAG_NAME, "summary").click()
    assert all(words in entry.text for words in ("655 ms", "Trials", "Syscalls", "epoll_wait"))
    charts = entry.find_elements(By.CSS_SELECTOR, "figure use")
    assert len(charts) == 4
    assert all(chart.size["height"] > 40 for chart in charts)
    for box in page.find_elements(By.CSS_SELECTOR, "html, [open] .scrolls"):
        assert box.get_property("scrollWidth") <= box.get_property("clientWidth")


def test_the_page_opens_with_the_answer_and_a_few_charts(page):
    answer = page.find_element(By.ID, "answer")
    assert all(words in answer.text for words in ("no flow control", "+2,187%", "655 ms"))
    assert len(answer.find_elements(By.TAG_NAME, "figure")) == 3
    assert answer.location["y"] < page.find_element(By.ID, "filter").location["y"]


def test_a_note_stays_text_and_nothing_is_fetched(page):
    assert "<script>alert(1)</script>" in page.find_element(By.TAG_NAME, "p").text
    assert len(page.find_elements(By.TAG_NAME, "script")) == 1
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
