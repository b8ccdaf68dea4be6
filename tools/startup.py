"""What commands do before their own work."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from stillyou.engines.backends import Backend
from stillyou.engines.gpu import toolkit
from stillyou.engines.packs import Pack, default_pack, open_pack
from stillyou.errors import StillyouError, UsageError
from stillyou.faces.models import FaceModels, load_models
from stillyou.gallery import binding, cases, matching, progression
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import FILE, Gallery
from stillyou.stream.cluster import runtime
from stillyou.stream.messages import Settings
from stillyou.stream.supervisor import Crew, supervise
from stillyou.tools import output

CASES_NAMED = 5


def require_trainer() -> None:
    if missing := [name for name in ("torch", "timm", "safetensors", "onnxscript") if not find_spec(name)]:
        raise UsageError(f"{missing[0]} is not installed. In a clone of stillyou, run: pip install '.[train]'")


def existing_gallery(home: Path) -> Gallery:
    """For commands to which a new, empty one would give a false answer."""
    if not (home / FILE).exists():
        raise UsageError(f"{home}: there is no gallery here. Check --home.")
    return Gallery(home)


def any_pack(home: Path, asked: str | None) -> Pack:
    """For commands that do not use the gallery, and must not create one."""
    if asked or not (home / FILE).exists():
        return open_pack(asked) if asked else default_pack(output.notice)
    with Gallery(home) as gallery:
        return binding.pack_for(gallery, None, output.notice)


def any_calibration(home: Path, pack: Pack) -> Calibration:
    if not (home / FILE).exists():
        return binding.calibration_of(None, pack)
    with Gallery(home) as gallery:
        return binding.calibration_of(gallery, pack)


def ready_backend(pack: Pack, asked: Backend, *, afresh: bool = False) -> Backend:
    """Settle `auto`, and build the engines that are missing. With `afresh`, refused ones get another try."""
    if asked == Backend.AUTO and not toolkit.has_tensorrt():
        return Backend.OPENVINO
    if asked not in (Backend.AUTO, Backend.TENSORRT):
        return asked
    try:
        toolkit.require()
        from stillyou.engines.gpu import cache

        engines = cache.of_this_gpu()
        for model in output.tracked(list(pack.models.values()), "Preparing the engines"):
            if afresh:
                engines.forget_refusals(model)
            engines.get(model, output.say)
    except StillyouError as error:
        if asked == Backend.TENSORRT:
            raise type(error)(f"--backend tensorrt: {error}") from None
        if not isinstance(error, toolkit.Missing) or toolkit.has_gpu():
            output.notice(f"using OpenVINO on the CPU, since {error}")
        return Backend.OPENVINO
    return Backend.TENSORRT


def ready_models(pack: Pack, backend: Backend) -> FaceModels:
    return load_models(pack, ready_backend(pack, backend))


def ready_pack(gallery: Gallery, asked: str | None, backend: Backend) -> Pack:
    """The gallery's pack. Templates that are missing or of other weights are made first."""
    pack = binding.pack_for(gallery, asked, output.notice)
    binding.claim(gallery, pack)
    if matching.stale(gallery, pack.weights):
        output.say(f"The weights of the pack {pack.name} have changed. Making the templates again.")
        reindex(gallery, pack, backend, whole=False)  # there is no old pack to stay with
    if progression.due(gallery, binding.pack_ageing(pack)):
        output.say("Making the templates of the age groups.")
        with ready_models(pack, backend) as models:
            _age_groups(gallery, models)
    for ref, photo in binding.unreadable_photos(gallery):
        output.notice(
            f"case {ref}: photo {photo} is not searched for, since the pack's new weights find no face in it. Enrol "
            f"another, and remove this one with `stillyou cases drop-photo REF {photo}`."
        )
    return pack


def reindex(gallery: Gallery, pack: Pack, backend: Backend, *, whole: bool = True) -> int:
    with ready_models(pack, backend) as models:
        count = binding.reindex(gallery, models, partial(output.tracked, description="Reindexing"), whole=whole)
        _age_groups(gallery, models)
    return count


def _age_groups(gallery: Gallery, models: FaceModels) -> None:
    ageing, tracked = binding.pack_ageing(models.pack), partial(output.tracked, description="Ageing")
    progression.catch_up(gallery, models, ageing, progress=tracked)


def search_settings(gallery: Gallery, asked: str | None, backend: Backend, **chosen: Any) -> Settings:
    """Check all that a search needs before any process starts. A choice of None leaves the default."""
    pack = ready_pack(gallery, asked, backend)
    calibration = binding.calibration_of(gallery, pack)
    if calibration.ageing is None:
        output.notice(
            f"the pack {pack.name} has no ageing, so more people are missed years after their photo. Fit one with "
            "`stillyou calibrate DIR --ages SET` (docs/ageing.md)."
        )
    if not calibration.restoring.restorer:
        output.notice(
            "this calibration has not measured restored faces, so they do not count and more covered people are "
            "missed. Run `stillyou calibrate DIR` on photos of strangers."
        )
    if binding.calibration_outdated(gallery, pack):
        output.notice(
            f"this site was calibrated for other weights than the pack {pack.name} has, so the pack's own calibration "
            "is used. Run `stillyou calibrate DIR` again, or `stillyou calibrate --reset`."
        )
    given = {key: value for key, value in chosen.items() if value is not None}
    return for_this_machine(backend, Settings(pack=pack.location, **given), pack)


def for_this_machine(asked: Backend, settings: Settings, pack: Pack | None = None) -> Settings:
    backend = ready_backend(pack or open_pack(settings.pack), asked)
    return msgspec.structs.replace(settings, backend=backend, packets=backend == Backend.TENSORRT and _has_nvdec())


@contextmanager
def crew_of(cluster: str | None, asked: Backend) -> Iterator[Crew]:
    """Each node of a cluster settles the back end for itself."""
    if cluster is None:
        yield supervise
        return
    with runtime.connected(cluster):
        from stillyou.stream.cluster.crew import crew

        yield partial(crew, partial(for_this_machine, asked))


def _has_nvdec() -> bool:
    try:
        toolkit.nvdec()
    except toolkit.Missing as error:
        output.notice(f"decoding on the CPU, since {error}")
        return False
    return True


def announce_cases(gallery: Gallery, *, needed: bool) -> int:
    """Warn of cases that are not searched for, or soon will not be. Gives the number that are."""
    everyone = cases.everyone(gallery)
    for state, news in (("expired", "expired, and not searched for"), ("expiring", "about to expire")):
        if refs := [f"{case.ref} ({case.expires})" for case in everyone if case.state == state]:
            more = f" and {len(refs) - CASES_NAMED} more" if len(refs) > CASES_NAMED else ""
            output.notice(
                f"{news}: {', '.join(refs[:CASES_NAMED])}{more}. Extend: `stillyou enroll --case REF --expires DATE`."
            )
    count = sum(case.searched_for for case in everyone)
    if not count:
        text = f"{gallery.home}: there is no open case to search for. Enrol one: `stillyou enroll --case REF PHOTO`."
        if needed:
            raise UsageError(text)
        output.notice(text)
    return count


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, or a service manager, ends the work in good order."""
    stops = [signal.SIGINT, signal.SIGTERM]
    stops += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup keeps its meaning
    before = {number: signal.signal(number, lambda *_: stop()) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
