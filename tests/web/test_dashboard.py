"""The dashboard of a real pool, in a real browser."""

import json
import urllib.error
import urllib.request

import pytest
from browser import LAPTOP, PHONE, Browser, dashboard
from pools import Pool, until

NAME = "<script>alert(1)</script><img src=x onerror=alert(2)>"
SAID = "<b>said so far</b>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("web"))
    pool.script("talk", f"echo '{SAID}'; await go; echo the end >&2")
    pool.submit(f"executable = talk\noutput = out\nerror = err\nbatch_name = {NAME}\nqueue")
    pool.submit("executable = /bin/true\nrequest_memory = 1T\nbatch_name = huge\nqueue 3")
    pool.write("true.sub", "executable = /bin/true\nqueue")
    pool.write("false.sub", "executable = /bin/false\nqueue")
    pool.write("flow.dag", "JOB A true.sub\nJOB B false.sub\nJOB C true.sub\n")
    pool.write("flow.dag", pool.read("flow.dag") + "PARENT A CHILD B\nPARENT B CHILD C\n")
    pool.run("condor_submit_dag", "flow.dag")
    try:
        with dashboard(pool) as pool.link:
            yield pool
    finally:
        pool.close()


@pytest.fixture(scope="module")
def chromium(site):
    with Browser() as browser:
        browser.get(site.link.partition("#")[0])
        browser.shows("You are not logged in")
        browser.get(site.link)
        browser.shows("1 machine")
        assert "key" not in browser.current_url
        browser.get_log("browser")
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    # A script's error, or anything from elsewhere that the page's policy had to stop.
    assert [one for one in chromium.get_log("browser") if one["source"] != "network"] == []


def post(site, view, body, **headers):
    base, _, key = site.link.partition("#key=")
    headers = {"Authorization": f"Bearer {key}"} | headers
    request = urllib.request.Request(f"{base}api/{view}", json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer gu\xe9ss"}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "rebound.invalid"}, 403),
        ({"Host": "["}, 403),
    ],
)
def test_requests_with_no_key_or_from_another_site_do_nothing(site, headers, status):
    assert site.link.startswith("http://127.0.0.1:")
    assert post(site, "act", {"action": "remove", "ids": ["2"]}, **headers)[0] == status
    assert post(site, "batch", {"cluster": 2})[1]["counts"] == {"idle": 3}


@pytest.mark.parametrize(
    ("view", "body"),
    [
        ("act", {"action": "remove", "ids": []}),
        ("act", {"action": "edit", "ids": ["2"]}),
        ("job", {"job": "../1"}),
        ("job", {"job": "99.0"}),
        ("batch", {"cluster": 10**30}),
        ("graph", {"cluster": 2}),
    ],
)
def test_faulty_requests_are_explained(site, view, body):
    status, answer = post(site, view, body)
    assert status == 400 and answer["cause"]


def test_every_page_fits_a_laptop_and_a_phone_and_loads_nothing_else(site, browser):
    site.wait_gone("3")
    pages = {
        "pool": "1/4 cores",
        "batches": NAME,
        "batch/3": "B failed: ",
        "job/2.0": "Why it waits",
        "holds": "Nothing is held",
        "plots": "Due by priority",
    }
    for size in (PHONE, LAPTOP):
        browser.resize(*size)
        for page, words in pages.items():
            browser.visit(page, words)
            assert browser.execute_script("return document.body.scrollWidth <= innerWidth"), page
    assert browser.texts("#use .legendtext") == browser.texts("#share .xtick") != []
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert {one["name"].split("/")[2] for one in loaded} == {site.link.split("/")[2]}


def test_a_dag_is_drawn(site, browser):
    site.wait_gone("3")
    browser.visit("batch/3", "blocked by a failure")
    assert [browser.texts(f".node.{p} b") for p in ("done", "failed", "futile")] == [
        *map(list, "ABC")
    ]
    assert len(browser.texts(".graph path")) == 2
    browser.click(".node.failed")
    browser.shows("What happened", "/bin/false")


def test_a_jobs_page_follows_it_and_its_words_stay_text(site, browser):
    browser.visit("job/1.0", SAID, NAME, "Began to run")
    assert browser.texts("main script, main img, pre b") == []
    site.write("go")
    browser.shows("succeeded", "the end", "Completed")


def test_hold_release_and_remove(site, browser):
    cluster = site.submit("executable = /bin/true\nrequirements = false\nbatch_name = own\nqueue 3")
    site.run("condor_hold", f"{cluster}.2", "-subcode", "9", "-reason", NAME)
    browser.visit(f"batch/{cluster}", "1 held")
    browser.click("button.hold")
    browser.shows("Held 2 jobs")
    browser.visit("holds", "Held by hand", "via kuntur web", NAME)
    browser.click("button.release")
    browser.shows("Released 2 jobs")
    assert site.run("condor_q", cluster, "-af", "JobStatus").split() == ["1", "1", "5"]
    until(lambda: len(browser.texts(".group")) == 1)
    browser.click("button.remove")
    browser.switch_to.alert.accept()
    browser.shows("Removed 1 job.", "Nothing is held")
    browser.visit("batches", "1 of 3 ended", "huge")
    browser.find_element("css selector", "input").send_keys("OWN")
    until(lambda: browser.texts(".batch h2") == ["own"])
    browser.find_element("css selector", "input").send_keys("\ue003" * 3, "2.1")  # Backspace.
    browser.click("a[href='#/job/2.1']")
    browser.shows("Job 2.1 has been waiting")


def test_a_port_that_is_taken_is_named(site):
    port = site.link.split("/")[2].partition(":")[2]
    assert "choose another with -port" in site.attempt("kuntur", "web", "-port", port).stderr


def test_an_open_page_leaves_a_stopped_pool_stopped(site, browser):
    site.run("kuntur", "down", "-fast")
    browser.visit("pool", "Cannot reach the pool")
    assert site.attempt("kuntur", "ps").stdout == ""
