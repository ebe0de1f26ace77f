"""How a spec or a backlog was read, for a terminal and as JSON."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from bridge.specs.backlog import Backlog, Item
from bridge.specs.spec import Spec
from bridge.views.phrases import counted
from cli.terminal import output


def count(spec: Spec | Item) -> str:
    return "1 criterion" if len(spec.criteria) == 1 else f"{len(spec.criteria)} criteria"


def reading(spec: Spec | Item) -> str:
    return f"Read as {'an unknown format' if spec.format == 'unknown' else spec.format}: {count(spec)}."


def criteria(spec: Spec | Item) -> Iterator[str]:
    width = max(len(criterion.id) for criterion in spec.criteria)
    return (f"  {criterion.id:{width}}  {output.one_line(criterion.text)}" for criterion in spec.criteria)


def warn(warnings: Iterable[str]) -> None:
    output.warn(*map(output.one_line, warnings))


def tell(spec: Spec | Item) -> None:
    output.note(reading(spec))
    warn(spec.warnings)


def tell_backlog(backlog: Backlog, to_run: Collection[str]) -> None:
    items = [item for item in backlog.items if item.name in to_run]
    if len(items) == 1:
        output.note(reading(items[0]))
    elif items:
        formats = ", ".join(dict.fromkeys(item.format for item in items))
        output.note(f"Read {len(items)} specs as {formats}: {sum(len(item.criteria) for item in items)} criteria.")
    if merged := len(backlog.items) - len(items):
        output.note(f"Left out (merged already): {merged}")
    for line in left_out(backlog):
        output.note(line)
    warn_of_backlog(backlog, items)


def warn_of_backlog(backlog: Backlog, items: Iterable[Item]) -> None:
    warn([*backlog.warnings, *(f"{item.name}: {warning}" for item in items for warning in item.warnings)])


def left_out(backlog: Backlog) -> Iterator[str]:
    for reason in dict.fromkeys(each.reason for each in backlog.skipped):
        names = ", ".join(each.name for each in backlog.skipped if each.reason == reason)
        yield output.one_line(f"Left out ({reason}): {names}")


def spec_json(spec: Spec | Item, task: str | None) -> dict[str, Any]:
    added = {"id": task, "title": spec.title, "criteria": spec.criteria}
    return {"ok": True, "task": added, "format": spec.format, "warnings": spec.warnings}


def show_spec(spec: Spec) -> None:
    output.say("\n".join([output.one_line(spec.title), *criteria(spec), reading(spec)]))
    warn(spec.warnings)


def backlog_json(backlog: Backlog) -> dict[str, Any]:
    tasks = [{key: value for key, value in item._asdict().items() if key != "text"} for item in backlog.items]
    skipped = [each._asdict() for each in backlog.skipped]
    return {"ok": True, "backlog": backlog.name, "tasks": tasks, "skipped": skipped, "warnings": backlog.warnings}


def show_backlog(backlog: Backlog) -> None:
    for item in backlog.items:
        waits = f"after {', '.join(item.after)}" if item.after else "can start at once"
        facts = f"  {item.source}, read as {item.format}: {count(item)}; {waits}"
        output.say("\n".join([output.one_line(f"{item.name}: {item.title}"), facts, *criteria(item), ""]))
    for line in left_out(backlog):
        output.say(line)
    output.say(f"{counted(len(backlog.items), 'task')} to do.")
    warn_of_backlog(backlog, backlog.items)
