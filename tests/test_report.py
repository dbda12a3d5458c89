import json
import shutil
from pathlib import Path

import pytest

from viewaudit.audit.ledger import ledger_table
from viewaudit.audit.publishing import committed_laptop
from viewaudit.report import write_report
from viewaudit.runs.file_hashes import hash_json

FIXTURES = Path(__file__).parent / "fixtures"
NAME = "<b>&_%</b><script>document.title='run'</script> $x^$ 我"


def stored(version, out, capture=None):
    """A folder as `viewaudit run` left it."""
    shutil.copytree(FIXTURES / f"runs_{version}", out / "results")
    (out / "tables" / "mine").mkdir(parents=True)
    shutil.move(out / "results" / "manifest.json", out / "tables" / "mine")
    for path in sorted(out.glob("results/splat-*/run.json")) if capture else ():
        record = json.loads(path.read_bytes())
        record["config"]["source"]["files"]["name"] = capture
        path.write_text(json.dumps(record))
        name = f"splat-{hash_json({key: record[key] for key in ('experiment', 'config', 'source')})[:12]}"
        manifest = out / "tables" / "mine" / "manifest.json"
        manifest.write_text(manifest.read_text().replace(path.parent.name, name))
        path.parent.rename(path.parent.with_name(name))
    return out


@pytest.fixture(scope="module")
def open_page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:

        def opened(path, width):
            page, troubles = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
            page.on("request", lambda own: own.url.startswith(("data:", path.as_uri())) or troubles.append(own.url))
            page.on("console", lambda message: troubles.append(message.text))
            page.goto(path.as_uri())
            assert troubles == []
            return page

        yield opened


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    path, subject = write_report(tmp_path_factory.mktemp("report"))
    assert "ship with viewaudit" in subject
    return path


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_stands_alone_and_fits_the_screen(width, shipped, open_page):
    page = open_page(shipped, width)
    assert page.locator("h2").all_inner_texts() == ["Verdicts", "Tables", "Figures", "Provenance"]
    assert page.locator(".claim > summary .badge").all_inner_texts() == list(
        ledger_table(committed_laptop()).rows.verdict
    )
    assert (
        page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
        == page.locator("img").count()
        > 10
    )
    page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_verdict_links_to_its_runs_and_no_link_is_dead(shipped, open_page):
    page = open_page(shipped, 1280)
    assert page.evaluate("[...document.links].filter(link => !document.getElementById(link.hash.slice(1))).length") == 0
    page.click("#S4 > summary")
    page.locator("#S4 dd a").first.click()
    assert "splats/SLS-mlp" in page.inner_text(".run:target")


def test_a_users_names_stay_text(tmp_path, open_page):
    page = open_page(write_report(stored("0.1.0", tmp_path, NAME))[0], 1280)
    assert NAME in page.inner_text("main")
    assert (page.locator("script").count(), page.title() == "run") == (0, False)


def test_an_earlier_releases_runs_give_a_report_that_names_no_local_path(tmp_path, viewaudit):
    status, _, errors = viewaudit("report", "--out", stored("0.2.0", tmp_path))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (status, "report.html" in errors, "viewaudit 0.2.0 on" in page, str(tmp_path) in page) == (
        0,
        True,
        True,
        False,
    )


def test_changed_or_missing_records_and_unknown_profiles_are_refused(tmp_path, viewaudit):
    assert "Did you mean 'mine'?" in viewaudit("report", "--out", stored("0.1.0", tmp_path), "--profile", "mien")[2]
    path = next((tmp_path / "results").glob("splat-*/run.json"))
    record = json.loads(path.read_bytes())
    record["values"]["items"]["psnr"][0] += 1
    path.write_text(json.dumps(record))
    assert "were changed after the run" in viewaudit("report", "--out", tmp_path)[2]
    path.unlink()
    assert "cannot be read" in viewaudit("report", "--out", tmp_path)[2]
    assert not (tmp_path / "report.html").exists()
