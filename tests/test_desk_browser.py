"""The desk in a real browser. STILLYOU_SCREENSHOTS names a folder for pictures."""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from desks import PASSWORD, PATIENCE_S, running
from PIL import Image

from stillyou.tools.benchmarks import footage, rtsp
from stillyou.tools.benchmarks.footage import Walk

REF, NAME = '../"A"&<i>', "<img src=x onerror=alert(1)> O'Neil"
NOTE, FILE = "</textarea><script>alert(2)</script> =1+1", "<b>gate & 'co'.mp4"
PAGES = ("", "cases", "cases/new", "search", "cameras", "audit", "accounts", "account", "docs")


def look(page, name):
    """Nothing sticks out of a phone's screen, and users' text has made no element."""
    page.wait_for_function("() => [...document.images].every(i => !i.src || i.loading == 'lazy' || i.naturalWidth)")
    assert not page.locator("main script, main i, img[src=x], main b:empty").count()
    for width, height in ((390, 844), (1440, 900)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        for scheme in ("light", "dark") if (folder := os.environ.get("STILLYOU_SCREENSHOTS")) else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{name.replace('/', '-')}-{width}-{scheme}.png"))


def test_from_the_first_login_to_a_closed_case(browser, mediamtx, cast, photo, pack, home, tmp_path):
    footage.film(tmp_path / FILE, [Walk("a", cast.poses("a"), 0.5, 3.5)], 8, 10, (640, 360))
    Image.fromarray(np.hstack([np.asarray(Image.open(photo[case])) for case in "ba"])).save(tmp_path / "<i>two.jpg")
    troubles = []

    def visitor():
        page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("dialog", troubles.append)
        page.on("pageerror", troubles.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
        page.on("request", lambda r: r.url.startswith((desk.url, "data:")) or troubles.append(r.url))
        return page

    with ExitStack() as stack:
        address = stack.enter_context(rtsp.server(tmp_path))
        (tmp_path / "site.toml").write_text(
            f'[[camera]]\nname = "gate-1"\nplace = "North <i>entrance"\nurl = "rtsp://{address}/gate"\n'
            f'[[camera]]\nname = "gate-2"\nplace = "Ticket hall"\nurl = "rtsp://{address}/gone"'
        )
        stack.enter_context(rtsp.Publisher(tmp_path / FILE, f"rtsp://{address}/gate"))
        desk = stack.enter_context(
            running(home, pack, "watch", "--config", tmp_path / "site.toml", "--serve", "--port", 0)
        )
        admin = visitor()
        admin.goto(desk.says(r"Make the first at (\S+)\n")[1])
        look(admin, "setup")
        admin.get_by_label("User name").fill("first")
        admin.get_by_label("Password").fill(PASSWORD)
        admin.keyboard.press("Enter")
        admin.get_by_text("Nobody is searched for yet").wait_for()
        for path in PAGES[:4]:
            admin.goto(f"{desk.url}/{path}")
            look(admin, f"empty-{path}")
        admin.get_by_role("link", name="Accounts").click()
        admin.get_by_label("User name").fill("second")
        admin.get_by_label("First password").fill(PASSWORD)
        admin.get_by_role("button", name="Add account").click()
        admin.get_by_text("The account is made.").wait_for()

        second = visitor()
        second.goto(desk.url)
        second.get_by_label("User name").fill("second")
        for password, outcome in (("not this one", "the password is wrong"), (PASSWORD, "Nobody is searched for")):
            second.get_by_label("Password").fill(password)
            second.get_by_role("button", name="Sign in").click()
            second.get_by_text(outcome).wait_for()

        admin.goto(f"{desk.url}/cases/new")
        admin.get_by_label("Photos").set_input_files(tmp_path / "<i>two.jpg")
        for field, text in {
            "[name=case]": REF,
            "[name=name]": NAME,
            "[name=born]": "1990",
            ".photo input": "2019",
        }.items():
            admin.fill(field, text)
        admin.get_by_role("button", name="Open the case").click()
        admin.get_by_text("Click the missing person in each photo").wait_for()
        admin.get_by_label("Face 2").click()
        look(admin, "enrol")
        admin.get_by_role("button", name="Open the case").click()
        admin.get_by_role("heading", name=NAME).wait_for()
        case_url = admin.url

        second.locator("#pane .strength").wait_for()  # on the page that was open all along
        second.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
        pane = second.inner_text("#pane")
        assert all(
            text in pane for text in (NAME, REF, "1 stranger in", "aged to today", "years old", "North <i>entrance")
        )
        look(second, "queue")
        alert_url = second.url
        second.keyboard.press("n")
        second.keyboard.type(NOTE)
        second.keyboard.press("Escape")
        second.evaluate(
            "for (const key of 'or') document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
        )
        second.get_by_text("For a note, press N first.").wait_for()
        second.context.clear_cookies()  # the session ends under the reviewer's hand
        with second.context.expect_page() as opened:
            second.get_by_role("link", name="sign in in another tab").click()
        opened.value.get_by_label("User name").fill("second")
        opened.value.get_by_label("Password").fill(PASSWORD)
        opened.value.keyboard.press("Enter")
        second.locator("#signed-out").wait_for(state="hidden")
        opened.value.close()
        assert second.input_value("[name=note]") == NOTE
        second.wait_for_timeout(700)
        second.keyboard.press("c")
        second.get_by_text("It takes another reviewer's too.").wait_for()

        admin.goto(alert_url)
        assert admin.inner_text("#pane .badge") == "Needs another reviewer" and admin.inner_text(".note") == NOTE
        admin.get_by_role("button", name="Confirm").click()
        admin.locator("#pane .badge.confirmed").wait_for()
        admin.get_by_role("button", name="Add as template").first.click()
        admin.get_by_text("This view is searched for from now on.").wait_for()
        look(admin, "confirmed")

        admin.goto(f"{desk.url}/search")
        admin.get_by_label("Recordings").set_input_files(tmp_path / FILE)
        admin.locator(".search .badge.done").wait_for()
        assert FILE in admin.inner_text(".search") and "1 sighting" in admin.inner_text(".search")
        admin.goto(f"{desk.url}/cameras")
        admin.locator(".preview img").wait_for()
        assert "no stream at this path" in admin.inner_text("#camera-2")
        for path in (*PAGES, case_url.removeprefix(f"{desk.url}/")):
            admin.goto(f"{desk.url}/{path}")
            look(admin, f"full-{path}")

        assert "from sighting" in admin.inner_text("main") and FILE in admin.inner_text("#timeline")
        other = admin.context.new_page()
        other.goto(case_url)
        for page, field, text in ((other, "Born", "1991"), (admin, "Name", f"{NAME} jr")):
            page.get_by_label(field).fill(text)
            page.get_by_role("button", name="Save").click()
            page.get_by_text("The details are saved.").wait_for()
        other.get_by_role("heading", name=f"{NAME} jr").wait_for()
        other.close()
        assert admin.input_value("[name=born]") == "1991"
        admin.get_by_role("button", name="Extend").click()
        admin.get_by_text("last day is changed").wait_for()
        with admin.expect_download() as download:
            admin.get_by_role("link", name="Export dossier").click()
        assert download.value.suggested_filename == "case-----A---i-.zip"
        admin.get_by_role("button", name="Close case").click()
        look(admin, "closing")
        admin.locator("dialog .danger").click()
        admin.get_by_text("This case is closed").wait_for()
        second.get_by_text("This sighting has been erased").wait_for()
        second.get_by_role("button", name="Sign out").click()
        second.get_by_role("heading", name="Sign in").wait_for()
        assert not troubles
        for page in (admin, second):
            page.context.close()
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert not [text for text in (NAME, NOTE, FILE) if text.encode() in stored]
