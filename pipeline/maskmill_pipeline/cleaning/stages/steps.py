"""The steps of `clean`'s graph, in order. Each takes the number of one of its work items, and that key's values."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from maskmill.events import Listener, Progress
from maskmill.specs.cleaning import DocumentSettings
from maskmill_pipeline.cleaning.stages import link, write
from maskmill_pipeline.cleaning.stages.cleaning import JUDGED, PLAN, WRITTEN, Cleaning
from maskmill_pipeline.cleaning.stages.exchange import Exchange
from maskmill_pipeline.cleaning.stages.judge import judge_chunk
from maskmill_pipeline.cleaning.stages.plan import store_plan
from maskmill_pipeline.cleaning.stages.read import read_unit
from maskmill_pipeline.cleaning.stages.workshop import Workshop, workshop_for
from maskmill_pipeline.corpus.files import UNIT_LIST, WorkUnit
from maskmill_pipeline.stages.folders import SCANNED, UNITS, count_files
from maskmill_pipeline.stages.reporting import Advance, reporting_reading, require_same_setup

Outputs = Iterator[tuple[int, bytes]]
_JUDGING, _WRITING = "Judging", "Writing"


@functools.lru_cache(maxsize=1)
def _units_of(cleaning: Cleaning) -> list[WorkUnit]:
    require_same_setup(cleaning.folders, cleaning.version)
    return UNIT_LIST.validate_json(cleaning.folders.scratch.read(UNITS))


def _read(cleaning: Cleaning, send: Listener, number: int, _: object) -> Outputs:
    with reporting_reading(send, cleaning.input_bytes) as advance:
        read_unit(cleaning, number, _units_of(cleaning)[number], advance)
    yield 0, b""


def _plan(cleaning: Cleaning, *_: object) -> Outputs:
    store_plan(cleaning, _units_of(cleaning))
    yield from ((number, b"") for number in range(_chunks(workshop_for(cleaning))))


def _judge(shop: Workshop, send: Listener, number: int, _: object) -> Outputs:
    send(Advance(_JUDGING, 0, shop.plan.bytes, "bytes"))
    judge_chunk(shop, number)
    send(Advance(_JUDGING, shop.plan.chunks[number].chunk.bytes, shop.plan.bytes, "bytes"))
    if _drops_copies(shop.settings):
        yield from shop.keys.send(number)


def _match(shop: Workshop, _: Listener, part: int, carried: Iterable[bytes]) -> Outputs:
    link.match_keys(shop, part, carried)
    yield from shop.links.send(part)


def _link(shop: Workshop, _: Listener, number: int, carried: Iterable[bytes]) -> None:
    link.link_range(shop, number, carried)


def _settle(shop: Workshop, *_: object) -> None:
    link.settle(shop)


def _list_lines(shop: Workshop, _: Listener, number: int, __: object) -> Outputs:
    write.list_lines(shop, number)
    yield from shop.line_counts.send(number)


def _add_up_lines(shop: Workshop, _: Listener, part: int, carried: Iterable[bytes]) -> Outputs:
    write.add_up_lines(shop, part, carried)
    yield from shop.repeated_lines.send(part)


def _write(shop: Workshop, send: Listener, number: int, carried: Iterable[bytes]) -> None:
    send(Advance(_WRITING, 0, shop.plan.bytes, "bytes"))
    write.write_chunk(shop, number, carried)
    send(Advance(_WRITING, shop.plan.chunks[number].chunk.bytes, shop.plan.bytes, "bytes"))


def _commit(shop: Workshop, *_: object) -> None:
    write.commit(shop)


def _chunks(shop: Workshop) -> int:
    return len(shop.plan.chunks)


def _drops_copies(settings: DocumentSettings) -> bool:
    return settings.duplicates != "keep"


def _drops_lines(settings: DocumentSettings) -> bool:
    return bool(settings.repeated_lines)


class _Stage(NamedTuple):
    work: Callable[[Workshop, Listener, int, Any], Outputs | None]
    items: Callable[[Workshop], int]
    is_on: Callable[[DocumentSettings], bool] = lambda settings: True


def _relaying(exchange: Callable[[Workshop], Exchange], is_on: Callable[[DocumentSettings], bool]) -> _Stage:
    def relay(shop: Workshop, _: Listener, item: int, carried: Iterable[bytes]) -> Outputs:
        return exchange(shop).relay(item, carried)

    return _Stage(relay, lambda shop: exchange(shop).relay_items, is_on)


# The stages that follow Plan.
_STAGES = {
    "Judge": _Stage(_judge, _chunks),
    "RelayKeys": _relaying(lambda shop: shop.keys, _drops_copies),
    "Match": _Stage(_match, lambda shop: shop.plan.key_parts, _drops_copies),
    "RelayLinks": _relaying(lambda shop: shop.links, _drops_copies),
    "Link": _Stage(_link, lambda shop: shop.plan.ranges, _drops_copies),
    "Settle": _Stage(_settle, lambda shop: 1, _drops_copies),
    "ListLines": _Stage(_list_lines, _chunks, _drops_lines),
    "RelayLineCounts": _relaying(lambda shop: shop.line_counts, _drops_lines),
    "AddUpLines": _Stage(_add_up_lines, lambda shop: shop.plan.line_parts, _drops_lines),
    "RelayRepeatedLines": _relaying(lambda shop: shop.repeated_lines, _drops_lines),
    "Write": _Stage(_write, _chunks),
    "Commit": _Stage(_commit, lambda shop: 1),
}


def _run_stage(name: str, following: str | None, cleaning: Cleaning, send: Listener, key: int, values: Any) -> Outputs:
    """Do one work item. The first also names all items of the next stage, as some of those may be sent nothing."""
    shop = workshop_for(cleaning)
    if key == 0 and following:
        yield from ((number, b"") for number in range(_STAGES[following].items(shop)))
    yield from _STAGES[name].work(shop, send, key, values) or ()


def steps_for(settings: DocumentSettings) -> dict[str, Callable[..., Outputs]]:
    names = [name for name, stage in _STAGES.items() if stage.is_on(settings)]
    later = {
        name: functools.partial(_run_stage, name, after) for name, after in itertools.zip_longest(names, names[1:])
    }
    return {"Read": _read, "Plan": _plan, **later}


def onlooker(cleaning: Cleaning, send: Listener) -> Callable[[], None]:
    """Return the function that reports the progress that remote workers' files show."""
    scratch = cleaning.folders.scratch

    def look() -> None:
        done = cleaning.input_bytes * count_files(scratch / SCANNED) // cleaning.units
        send(Progress("Reading", done, cleaning.input_bytes, "bytes"))
        if scratch.exists(PLAN):
            plan = workshop_for(cleaning).plan
            for stage, folder in ((_JUDGING, JUDGED), (_WRITING, WRITTEN)):
                if count := count_files(scratch / folder):
                    send(Progress(stage, plan.bytes * count // len(plan.chunks), plan.bytes, "bytes"))

    return look
