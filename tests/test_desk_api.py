"""The desk's routes, through a real server."""

import csv
import hashlib
import io
import json
import re
import socket
import zipfile
from types import SimpleNamespace

import av
import httpx2
import pytest
from desks import PASSWORD, running, token_for, until
from fastapi.routing import iter_route_contexts
from prometheus_client.parser import text_string_to_metric_families

from stillyou.gallery.database import Gallery
from stillyou.review.app import make_app

ROLES = (None, "viewer", "reviewer", "admin")
FORMULA, NAME = '=HYPERLINK("x")&\'<i>', "<script>alert(1)</script>"
# Written out, so that a route that is opened to more people shows as a change here. All others need a viewer.
NEEDS = {
    None: "GET /healthz, GET /login, GET /openapi.json, GET /static/{name}, POST /api/session, POST /api/setup",
    "reviewer": "POST /api/sightings/{number}/decisions, POST /api/sightings/{number}/template, POST /api/faces, "
    "POST /api/cases, PATCH /api/cases/{number}, GET /api/cases/{number}/dossier, POST /api/searches, "
    "DELETE /api/searches/{number}, GET /cases/new",
    "admin": "POST /api/cases/{number}/close, DELETE /api/photos/{number}, GET /api/audit, GET /api/audit.csv, "
    "POST /api/audit/verify, GET /api/accounts, POST /api/accounts, PATCH /api/accounts, GET /audit, GET /accounts",
}
ROUTES = [(method, route.path) for route in iter_route_contexts(make_app(None).routes) for method in route.methods]


@pytest.fixture(scope="module")
def site(pack, data, photo, tmp_path_factory):
    """Case 1 has photo 1, and sighting 1 from search 1."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "site.toml").write_text("[desk]\nport = 0\nmax_upload_gb = 0.01")
    with Gallery(folder / "home") as gallery:
        tokens = {role: role and token_for(gallery, f"{role} <i>", role) for role in ROLES}
        (gallery.home / "upload-of-a-killed-desk.mp4").write_text("left behind")
        with running(gallery.home, pack, "serve", "--config", folder / "site.toml") as desk:
            site = SimpleNamespace(desk=desk, gallery=gallery, tokens=tokens, clips=data / "clips")
            site.clients = {role: desk.client(token) for role, token in tokens.items()}
            site.admin, site.reviewer = site.clients["admin"], site.clients["reviewer"]
            enrol(site, FORMULA, photo["a"], name=NAME, born="1990")
            assert search(site, "person-a-yes.mkv", f"{NAME}.mkv")["sightings"] == [1]
            yield site


def enrol(site, ref, path, **details):
    answer = site.reviewer.post("/api/cases", data={"case": ref, **details}, files={"photo": path.read_bytes()})
    return answer.raise_for_status().json()["case"]["id"]


def ended(site, number):
    return until(
        lambda: (s := site.admin.get(f"/api/searches/{number}").json())["state"] not in ("waiting", "searching") and s
    )


def search(site, clip, name=None):
    answer = site.reviewer.post(
        "/api/searches", params={"name": name or clip}, content=(site.clips / clip).read_bytes()
    )
    return ended(site, answer.raise_for_status().json()["id"])


def decide(client, number, verdict, note=""):
    return client.post(f"/api/sightings/{number}/decisions", json={"verdict": verdict, "note": note})


@pytest.mark.parametrize("role", ROLES)
def test_every_route_admits_its_roles_and_no_others(site, role):
    least = {route: needed for needed, routes in NEEDS.items() for route in routes.split(", ")}
    assert len(ROUTES) > 50 and least.keys() <= {" ".join(route) for route in ROUTES}
    for method, template in ROUTES:
        facts = {"number": 1 if method == "GET" else 999, "view": 1, "kind": "scene", "name": "desk.css"}
        answer = site.clients[role].request(method, template.format(**facts))
        needed, where = least.get(f"{method} {template}", "viewer"), (method, template, answer.text[:200])
        if ROLES.index(role) >= ROLES.index(needed):
            refusable = method != "GET" or "preview" in template
            assert answer.status_code in ((200, 204, 404, 422) if refusable else (200, 303)), where
        elif role:
            assert answer.status_code == 403, where
        else:
            assert answer.status_code == 401 or answer.headers["location"].startswith("/login"), where
            assert not answer.headers.get("content-type", "").startswith(("image", "video")), where
        assert "default-src 'self'" in answer.headers["content-security-policy"]
        assert answer.headers["cache-control"] == "no-store" or template.startswith("/static")
        if "html" in answer.headers.get("content-type", ""):
            assert NAME not in answer.text and "<i>" not in answer.text, where


def test_the_description_covers_the_api_and_its_references_resolve(site):
    document = site.admin.get("/openapi.json").json()
    described = {(method.upper(), path) for path, operations in document["paths"].items() for method in operations}
    assert described >= {route for route in ROUTES if route[1].startswith("/api/")}
    assert set(re.findall(r'schemas/(\w+)"', json.dumps(document))) <= document["components"]["schemas"].keys()


def test_a_session_changes_nothing_without_its_csrf_token_and_ends(site):
    with site.desk.client() as browser:
        login = {"name": " VIEWER <i>", "password": PASSWORD}
        assert browser.post("/api/session", json=login, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert browser.post("/api/session", content=json.dumps(login), headers={"Content-Type": "text/plain"}).is_error
        answer = browser.post("/api/session", json=login)
        assert "HttpOnly" in answer.headers["set-cookie"] and "SameSite=lax" in answer.headers["set-cookie"]
        key, csrf = browser.cookies["stillyou_session"], {"X-CSRF-Token": answer.json()["csrf_token"]}
        for method, path in ROUTES:
            if method != "GET" and f"{method} {path}" not in NEEDS[None]:
                assert browser.request(method, path.format(number=1)).status_code == 403
        assert site.desk.client(key).get("/api/session").status_code == 401
        assert browser.delete("/api/session", headers=csrf).status_code == 204
        assert browser.get("/api/session", headers={"Cookie": f"stillyou_session={key}"}).status_code == 401
    stored = site.gallery.value(
        "SELECT CAST((SELECT group_concat(password) FROM accounts) || group_concat(hash) AS BLOB) FROM keys"
    )
    assert stored.startswith(b"$argon2id$") and site.tokens["admin"].encode() not in stored


def test_guessing_is_slowed_and_there_is_no_second_setup(site):
    site.admin.post("/api/accounts", json={"name": "guessed", "password": PASSWORD, "role": "viewer"})
    tries = [
        site.clients[None].post("/api/session", json={"name": "guessed", "password": p}) for p in [*"12345", PASSWORD]
    ]
    assert [answer.status_code for answer in tries] == [401] * 5 + [429] and int(tries[-1].headers["retry-after"]) > 0
    assert site.clients[None].post("/api/setup", json={"name": "x", "password": PASSWORD, "key": ""}).status_code == 403


def test_a_disabled_account_loses_its_tokens_and_the_last_admin_stays(site):
    client = site.desk.client(token_for(site.gallery, "leaves", "reviewer"))
    assert client.get("/api/cases").status_code == 200
    assert site.admin.patch("/api/accounts", json={"name": "leaves", "disabled": True}).json()["disabled"]
    assert client.get("/api/cases").status_code == 401
    assert "last admin" in site.admin.patch("/api/accounts", json={"name": "admin <i>", "role": "viewer"}).text


@pytest.mark.parametrize(
    ("path", "size"), [("searches?name=a.mp4", 10**7 + 1), ("cases", 10**8 + 1), ("faces", 10**12), ("session", 10**5)]
)
def test_an_upload_past_its_limit_is_refused_before_its_first_byte(site, path, size):
    with socket.create_connection(("127.0.0.1", httpx2.URL(site.desk.url).port), 30) as connection:
        head = (
            f"POST /api/{path} HTTP/1.1\r\nHost: desk\r\nContent-Length: {size}\r\nContent-Type: application/json\r\n"
        )
        connection.sendall(f"{head}Authorization: Bearer {site.tokens['admin']}\r\n\r\n".encode())
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 413") and b"over the limit" in answer


def test_an_upload_without_a_length_is_cut_off_at_the_limit(site):
    assert (
        site.admin.post(
            "/api/tokens", content=iter([b" " * 70_000]), headers={"Content-Type": "application/json"}
        ).status_code
        == 413
    )


def test_uploads_are_deleted_however_their_search_ends(site):
    def send(content, name):
        return site.reviewer.post("/api/searches", params={"name": name}, content=content).json()["id"]

    long = (site.clips / "control-passers-by.mp4").read_bytes()
    numbers = [send(long, "running.mp4"), send(long, "waiting.mp4"), send(b"no video", "../text.mp4")]
    for number in numbers[1::-1]:
        site.reviewer.delete(f"/api/searches/{number}").raise_for_status()
    results = [ended(site, number) for number in numbers]
    assert [result["state"] for result in results] == ["cancelled", "cancelled", "incomplete"]
    assert results[2]["problems"][0].startswith("../text.mp4: not a video")
    assert not list(site.gallery.home.glob("upload*"))


def test_bad_enrolments_name_their_cause(site, photo):
    for details, content, cause in [
        ({"case": "x"}, b"text", "not a picture"),
        ({"case": "x", "born": "03/04/2009"}, photo["b"].read_bytes(), "ambiguous"),
        ({"case": FORMULA, "name": "Another"}, photo["b"].read_bytes(), "correct the case first."),
        ({"case": "x", "face": 2}, photo["b"].read_bytes(), "there is no face 2"),
    ]:
        answer = site.reviewer.post("/api/cases", data=details, files={"photo": ("<b>.png", content)})
        assert answer.status_code == 422 and cause in answer.json()["detail"]
    assert site.admin.get("/api/cases", params={"q": "x"}).json()[0]["case"] == FORMULA
    assert site.admin.get("/api/cases", params={"q": "*"}).json() == []


def test_a_clip_is_a_video_that_can_be_read_in_parts(site):
    whole = site.admin.get("/api/sightings/1/clip").content
    with av.open(io.BytesIO(whole)) as container:
        assert 8 < len(frames := list(container.decode())) <= 40 and 1 < frames[-1].time < 6
    part = site.admin.get("/api/sightings/1/clip", headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, whole[100:200])


def test_exports_keep_users_text_as_text(site):
    decide(site.reviewer, 1, "unsure", FORMULA).raise_for_status()
    text = site.admin.get("/api/audit.csv", params={"case": FORMULA}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["case"] for row in rows} == {f"'{FORMULA}"} and NAME not in text
    assert {("reviewer <i>", action) for action in ("enrol", "decision")} <= {(r["actor"], r["action"]) for r in rows}
    answer = site.admin.get("/api/cases/1/dossier")
    assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w-]+\.zip", answer.headers["content-disposition"])
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        assert json.loads(archive.read("case.json"))["decisions"][-1]["note"] == FORMULA
        sums = {name: digest for digest, name in map(str.split, archive.read("SHA256SUMS").decode().splitlines())}
        assert sums["sightings/1/clip.mp4"] == hashlib.sha256(archive.read("sightings/1/clip.mp4")).hexdigest()
    assert site.admin.post("/api/audit/verify").json()["whole"]


def test_it_takes_two_people_and_only_then_a_view_becomes_a_template(site, photo):
    case = enrol(site, "two", photo["b"])
    (number,) = search(site, "person-b-sorry.mkv")["sightings"]
    assert [decide(site.reviewer, number, "confirm").json()["state"] for _ in range(2)] == ["awaiting"] * 2
    assert "not confirmed" in site.reviewer.post(f"/api/sightings/{number}/template", json={}).text
    assert decide(site.admin, number, "confirm").json()["state"] == "confirmed"
    (added,) = site.reviewer.post(f"/api/sightings/{number}/template", json={}).json()["added"]
    assert f"photo {added}" in decide(site.admin, number, "reject").json()["detail"]
    site.admin.delete(f"/api/photos/{added}").raise_for_status()
    assert decide(site.admin, number, "reject").json()["state"] == "disputed"
    assert site.admin.post(f"/api/cases/{case}/close").json()["state"] == "closed"
    assert site.admin.get(f"/api/sightings/{number}/faces/1").status_code == 404
    told = [event for event in site.admin.get("/api/events").json() if event["case"] == "two"]
    assert [(event["type"], event["sighting"]) for event in told] == [("sighting", None), *[("decision", None)] * 4]
    assert site.admin.get("/api/events", params={"after": told[0]["id"], "limit": 1}).json() == told[1:2]


def test_metrics_are_what_prometheus_reads(site):
    families = {family.name: family for family in text_string_to_metric_families(site.admin.get("/metrics").text)}
    assert families["stillyou_photos"].samples[0].value == 1
    assert sum(sample.value for sample in families["stillyou_sightings"].samples) == 1
