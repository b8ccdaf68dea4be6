"""`stillyou cases`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.errors import InputError, UsageError
from stillyou.files import write_whole
from stillyou.gallery import binding, cases, dossier, housekeeping, sightings
from stillyou.gallery.cases import Case
from stillyou.gallery.database import MAX_ID, Gallery
from stillyou.text import counted, printable
from stillyou.tools import output, startup
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, PackName

app = typer.Typer(help="Look at, close and export cases.", no_args_is_help=True, rich_markup_mode=None)
Ref = Annotated[str, typer.Argument(metavar="REF")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@app.command("list")
def list_cases(
    closed: Annotated[bool, typer.Option("--all", help="Closed cases too.")] = False,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """List the cases."""
    with Gallery(home) as gallery:
        shown = [case for case in cases.everyone(gallery) if closed or not case.closed_at]
        gallery.audit("list", cases=len(shown))
    if json:
        for case in shown:
            output.json_line(case.summary())
    elif shown:
        _cases_table(shown)
    else:
        output.say("No cases. Open one with `stillyou enroll --case REF PHOTO`.")


@app.command()
def show(ref: Ref, home: Home = DEFAULT_HOME, json: Json = False) -> None:
    """Show a case, its photos and its sightings."""
    with Gallery(home) as gallery:
        case = cases.get(gallery, ref)
        gallery.audit("view", case.ref)
        if json:
            output.json_line(dossier.describe(gallery, case))
            return
        _cases_table([case])
        if photos := cases.photos(gallery, case):
            rows = ((p.id, p.taken, p.estimated_age, p.added_at[:10]) for p in photos)
            output.table(("photo", "taken", "estimated age", "enrolled"), rows)
        if found := sightings.of_case(gallery, case.ref):
            output.sightings_table("Sightings", found)


@app.command()
def close(ref: Ref, yes: Yes = False, home: Home = DEFAULT_HOME, json: Json = False) -> None:
    """Erase a case's name, photos, templates, sightings and evidence."""
    with Gallery(home) as gallery:
        case = cases.get(gallery, ref)
        erased = f"{counted(case.photos, 'photo')} and {counted(case.sightings, 'sighting')}"
        if not case.closed_at:
            _confirm(f"Close case {case.ref} and erase its {erased} for good?", yes)
            cases.close(gallery, case)
        _finish_erasing(gallery, case, f"Case {case.ref} is closed; {erased} erased.", json)


@app.command()
def drop_photo(
    ref: Ref,
    photo: Annotated[int, typer.Argument(metavar="N", min=1, max=MAX_ID, help="Its number in `cases show`.")],
    yes: Yes = False,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Erase one photo, and the sightings that matched it."""
    with Gallery(home) as gallery:
        case = cases.get(gallery, ref)
        _confirm(f"Erase photo {photo} of case {case.ref}, and the sightings that matched it, for good?", yes)
        cases.drop_photo(gallery, case, photo)
        _finish_erasing(gallery, case, f"Photo {photo} of case {case.ref} is erased.", json)


@app.command()
def export(
    ref: Ref,
    out: Annotated[Path | None, typer.Option(metavar="FILE.zip", dir_okay=False, show_default="case-REF.zip")] = None,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Write a case's details, photos, sightings and evidence to a zip file."""
    with Gallery(home) as gallery:
        case = cases.get(gallery, ref)
        out = out or Path(dossier.file_name(case))
        if out.exists():
            raise UsageError(f"{out}: it exists already. Choose another name with --out.")
        write_whole(out, dossier.pack_up(gallery, case))
        gallery.audit("export", case.ref, photos=case.photos, sightings=case.sightings)
    if json:
        output.json_line({"case": case.ref, "file": printable(str(out))})
    else:
        output.result(f"Case {case.ref} is in {out}.")


@app.command()
def reindex(
    home: Home = DEFAULT_HOME, pack: PackName = None, backend: BackendName = Backend.AUTO, json: Json = False
) -> None:
    """Make every template again from the stored photos. With --pack, move the gallery to that pack."""
    with Gallery(home) as gallery:
        chosen = binding.pack_for(gallery, pack, output.notice)
        count = startup.reindex(gallery, chosen, backend)
    if json:
        output.json_line({"pack": chosen.name, "photos": count})
    else:
        output.result(f"{counted(count, 'photo')} reindexed with the pack {chosen.name}.")


def _cases_table(shown: list[Case]) -> None:
    columns = ("case", "name", "born", "gender", "state", "expires", "photos", "sightings")
    output.table(columns, ([case.summary()[column] for column in columns] for case in shown))


def _confirm(question: str, yes: bool) -> None:
    if not yes:
        output.messages.print(f"{question} [y/N] ", end="", soft_wrap=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("nothing was erased. Answer y, or give --yes.")


def _finish_erasing(gallery: Gallery, case: Case, done: str, json: bool) -> None:
    housekeeping.sweep_uploads(gallery)
    if not gallery.scrub():
        output.notice("another program is reading the gallery, so its log holds the erased rows until that ends.")
    if json:
        output.json_line(cases.get(gallery, case.ref).summary())
    else:
        output.result(done)
