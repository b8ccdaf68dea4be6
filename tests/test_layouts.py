"""Training sets as publishers and users lay them out. None of this needs PyTorch."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.errors import InputError, UsageError
from stillyou.trainer.config import read_config
from stillyou.trainer.layouts import PhotoSet, is_held_out

CONFIGS = Path(__file__).parents[1] / "configs"
PUBLISHED = {
    "utkface": {
        "part1/25_0_1_20170116174525125.jpg.chip.jpg": ("", 25),
        "part2/61_1_20170109142408075.jpg": ("", 61),
    },
    "fgnet": {"images/001A02.JPG": ("001", 2), "images/082A43a.JPG": ("082", 43)},
    "morph": {"Album2/022066_01M49.JPG": ("22066", 49), "Album2/9055_1F54.JPG": ("9055", 54)},
    "cacd": {"53_Person_A_0001.jpg": ("person a", 53), "14_Person_B-C_0012.jpg": ("person b-c", 14)},
    "calfw": {"aligned images/Person_A_0001.jpg": ("person a", None), "Person_B_0002.jpg": ("person b", None)},
}


def table(folder, text, encoding="utf-8"):
    (folder / "list.csv").write_bytes(text.encode(encoding))
    return PhotoSet(folder / "list.csv")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", PUBLISHED)
def test_a_publishers_layout_is_known_by_its_names(tmp_path, layout, zipped):
    path = tmp_path / "download"
    for name in (*PUBLISHED[layout], "readme.txt", "__MACOSX/._001A02.JPG"):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).touch()
    photos = PhotoSet(Path(shutil.make_archive(path, "zip", path)) if zipped else path)
    assert photos.name == layout
    assert {photo.file: (photo.person, photo.age) for photo in photos.photos} == PUBLISHED[layout]


@pytest.mark.parametrize(("name", "tested"), [("utkface", 2316), ("scenes", 352)])
def test_the_test_data_keeps_its_test_split(data, name, tested):
    photos = PhotoSet(data / f"{name}.zip")
    assert len(photos.of_split("test")) == tested
    assert len(photos.of_split("train")) > 5 * len(photos.of_split("val")) > 0
    assert min(photos.picture(photos.photos[0]).size) > 100


def test_age_is_measured_on_the_people_of_fgnet_that_training_never_opens(data):
    photos = PhotoSet(data / "fgnet.zip").photos
    assert all(is_held_out(photo.person) == (photo.split == "test") for photo in photos)
    assert 0.3 < sum(photo.split == "test" for photo in photos) / len(photos) < 0.5


@pytest.mark.parametrize("name", ["lfw", "mfr2", "portraits"])
def test_a_test_set_is_refused(data, name):
    with pytest.raises(UsageError, match="for testing"):
        PhotoSet(data / f"{name}.zip")


@given(st.lists(st.integers(0, 60), min_size=2, max_size=120))
def test_a_person_has_one_split_whatever_else_is_listed(tmp_path_factory, people):
    folder = tmp_path_factory.mktemp("set")
    rows = [f"{n}.jpg,{('Person ', 'person_', 'PERSON  ')[n % 3]}{person}\n" for n, person in enumerate(people)]
    whole, half = (table(folder, "file,person\n" + "".join(part)).photos for part in (rows, rows[::2]))
    assert len({(photo.person, photo.split) for photo in whole + half}) == len(set(people))


def test_a_table_from_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    clean = table(tmp_path, "file,person,age,split\nold/a.jpg,Ö,7.5,val\n").photos
    saved = "sep=;\r\n File ;Person;Age;Split;Note\r\nold\\a.jpg; ö ;7,5;Validation;x\r\n;;;;\r\n"
    assert table(tmp_path, saved, "utf-8-sig").photos == clean == PhotoSet(tmp_path).photos


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("picture\na.jpg\n", 'no header with "file"'),
        ("file\n", "lists no pictures"),
        ("file,age\na.jpg,1990\n", "line 2: age"),
        ("file,split\na.jpg,dev\n", "line 2: split"),
        ("file,person\na.jpg,A, B\n", "line 2: more cells"),
        ("file,person,split\na.jpg,A,train\nb.jpg,a,test\n", "in two splits"),
        ("file,split\na.jpg,test\na.jpg,train\n", "in two splits"),
    ],
)
def test_a_bad_table_says_why(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        table(tmp_path, text)


def test_a_picture_under_two_names_is_in_one_split(data):
    photos = PhotoSet(data / "cacd-vs.zip")
    assert len({photos.stamp(photo).split()[-1] for photo in photos.photos}) == len(photos.photos)


def test_a_table_wins_over_names_that_look_published(tmp_path):
    for name in ("001A02.JPG", "002A03.JPG"):
        (tmp_path / name).touch()
    table(tmp_path, "file,split\n001A02.JPG,test\n002A03.JPG,test\n")
    assert len(PhotoSet(tmp_path).of_split("test")) == 2


def test_a_cameras_folder_is_not_taken_for_one_person(tmp_path):
    for number in range(3):
        (tmp_path / f"IMG_000{number}.jpg").touch()
    with pytest.raises(UsageError, match="not a published layout"):
        PhotoSet(tmp_path)
    photos = table(tmp_path, "file\nIMG_0000.jpg\ngone.jpg\n")
    for photo, cause in zip(photos.photos, ("empty", "missing"), strict=True):
        with pytest.raises(InputError, match=cause):
            photos.picture(photo)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("depths", "depth", 'Did you mean "depths"'),
        ("seed", "x", None),
        ("batch_size = ", "batch_size = -", "batch_size"),
    ],
)
def test_a_config_is_checked_and_its_paths_start_at_its_folder(tmp_path, old, new, cause):
    (tmp_path / "a.toml").write_text((CONFIGS / "detector.toml").read_text().replace(old, new), "utf-8-sig")
    if cause is None:
        assert read_config(tmp_path / "a.toml").teachers == str(tmp_path.parents[1] / "shared/models/teachers")
        return
    with pytest.raises(UsageError, match=cause):
        read_config(tmp_path / "a.toml")
