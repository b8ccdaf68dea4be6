"""Dates, CSV files, site files and URLs, as people type and save them."""

import csv
import io
from datetime import date
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.errors import InputError, UsageError
from stillyou.gallery import dates
from stillyou.gallery.cases import Details
from stillyou.gallery.roster import Roster
from stillyou.stream import urls
from stillyou.stream.site import read_site


@given(
    st.dates(date(1900, 1, 1), date(2099, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%Y/%m/%d", " %Y-%m-%d 00:00:00", "%d-%b-%Y"]),
)
def test_dates_are_read_in_every_usual_form(day, form):
    assert dates.parse(day.strftime(form)) == day.isoformat()


@given(st.text(max_size=20))
def test_any_text_is_a_date_or_a_clear_error(text):
    try:
        assert dates.earliest(dates.parse(text)).year >= 1900
    except InputError as error:
        assert "Write" in str(error)


def test_an_ambiguous_date_is_refused_unless_its_column_settles_it():
    with pytest.raises(InputError, match="ambiguous"):
        dates.parse("03/04/2009", dates.order_of(["03/04/2009", "13/04/2009", "04/13/2009"]))
    assert dates.parse("03/04/2009", dates.order_of(["03/04/2009", "13/04/2009"])) == "2009-04-03"
    assert dates.parse("03/04/2009", dates.order_of(["04/13/2009"])) == "2009-03-04"


@given(
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.booleans(),
    title=st.booleans(),
    spell=st.sampled_from([str, str.upper, " {} ".format]),
    slash=st.sampled_from("/\\"),
)
def test_a_spreadsheets_csv_reads_as_a_clean_one(tmp_path_factory, delimiter, ending, bom, title, spell, slash):
    text = io.StringIO()
    rows = [
        map(spell, ["born", "case", "photo", "name"]),
        [],
        ["14.03.2009", "007", f"in{slash}é.jpg", 'X, "Y"; Z'],
        [""] * 4,
    ]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows([["Open cases", "", ""]] * title + rows)
    path = tmp_path_factory.getbasetemp() / "cases.csv"
    path.write_bytes(text.getvalue().encode("utf-8-sig" if bom else "utf-8"))
    roster = Roster(path)
    expected = Details("007", 'X, "Y"; Z', "2009-03-14"), path.parent / "in" / "é.jpg", None
    assert [roster.read(row) for row in roster.rows] == [expected]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ref,file\nA,a.jpg", "no header"),
        (b"case,photo\nA,\xe9.jpg", "CSV UTF-8"),
        (b"case,photo,case", "two"),
        (b'case,photo,name\nA,a,"X\nB,b,Y\n', "never closed"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        Roster(tmp_path / "cases.csv")


@given(st.text("ab19@:/#%?&= \\é", min_size=1, max_size=12), st.booleans())
def test_a_password_reaches_ffmpeg_whole_and_is_never_shown(password, escaped):
    url = f"rtsp://user:{quote(password, safe='') if escaped else password}@camera:554/live"
    assert urls.public(url) == "rtsp://user@camera:554/live"
    assert password in [unquote(urlsplit(spelling).password) for spelling in urls.spellings(url)]


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://camera/user=admin&password=hunter2&channel=1",
        "rtsp://192.0.2.1:554/user=admin&password=x@hunter2&channel=1",
        "rtsp://camera/live?channel=1&loginuse=admin&loginpas=x&hunter2",
        "rtsp://admin:hunter2@192.0.2.1/live@1?channel=1",
    ],
)
def test_a_password_is_not_shown_wherever_it_stands_but_the_channel_is(url):
    assert "hunter2" not in urls.public(url) and "channel=1" in urls.public(url)
    assert urlsplit(urls.spellings(url)[0]).hostname in ("camera", "192.0.2.1")


def test_the_sample_site_is_read():
    site = read_site(Path(__file__).parents[1] / "configs" / "site.toml")
    assert [camera.source().name for camera in site.camera] == ["gate-1", "gate-2"]
    assert site.camera[1].ignore == [(0.7, 0.0, 1.0, 0.4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[camera]]\nulr = "rtsp://u:hunter2@host/"', 'Did you mean "url"'),
        ("[[camera]]\nurl = rtsp://u:hunter2@host/", "line 2"),
        ('[camera]\nurl = "rtsp://u:hunter2@host/"', r"\[\[camera\]\]"),
        ('[[camera]]\nurl = "rtsp://host/"\nignore = [[0, 0, 640, 480]]', "<= 1"),
        ('[[camera]]\nurl = "rtsp://u:hunter2host/"', "not a camera's URL"),
        ('[[camera]]\nurl = "http://u:hunter2@host/"', "not a camera's URL"),
    ],
)
def test_a_wrong_site_file_names_the_cause_and_no_password(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(UsageError, match=cause) as error:
        read_site(tmp_path / "site.toml").camera[0].source()
    assert "hunter2" not in str(error.value)
