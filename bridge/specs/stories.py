"""Lists of tasks in JSON or YAML: Ralph's `prd.json`, Task Master's `tasks.json`, and a single story."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

from bridge.specs import data, issues
from bridge.specs.data import Fields, first, scalar
from bridge.specs.ids import split_id
from bridge.specs.model import (
    Claim,
    Format,
    Order,
    Part,
    PartList,
    Spec,
    SpecError,
    check_count,
    in_sequence,
    numbered,
)

_CRITERIA_FIELDS = ("acceptancecriteria", "acceptance", "criteria")
# Shown apart, or of use only to the tool that wrote the file.
_BOOKKEEPING = {"id", "title", "status", "passes", "priority", "dependencies", "dependson", "parentid", "updatedat"}


class Story(NamedTuple):
    title: str
    text: str
    criteria: list[Claim]
    subtasks: list[Claim]
    details: str
    order: Order


class StoryList(NamedTuple):
    format: Format
    title: str
    group: str
    context: str
    stories: list[Story]
    warnings: list[str]


class StoryReader:
    def __init__(self, load: Callable[[str], object]) -> None:
        self._load = load

    def read(self, text: str) -> Spec | None:
        value = self._load(text)
        if records := issues.records_in(value):
            return issues.as_one(issues.split_records(records))
        if not (listing := _listing(value)):
            return None
        found = [each for story in listing.stories for each in story.criteria or [Claim(story.title, story.details)]]
        warnings = listing.warnings
        if done := [story.order.id for story in listing.stories if story.order.closed and listing.format != "story"]:
            warnings.append(f"What is marked done or dropped counts too: {', '.join(done)}. --split leaves it out.")
        order = listing.stories[0].order if listing.format == "story" else Order()
        return Spec(listing.title or listing.stories[0].title, numbered(found), tuple(warnings), listing.format, order)

    def split(self, text: str) -> PartList | None:
        value = self._load(text)
        if records := issues.records_in(value):
            return issues.split_records(records)
        listing = _listing(value)
        if not listing or listing.format == "story":
            return None
        check_count(len(listing.stories))
        parts = []
        for story in sorted(listing.stories, key=lambda story: story.order.rank):
            criteria = numbered(story.criteria or [Claim(story.title, story.details), *story.subtasks])
            spec = Spec(story.title, criteria, (), listing.format, story.order)
            parts.append(Part(f"{story.text}\n\n{listing.context}".strip(), spec))
        return PartList(in_sequence(parts), listing.group, tuple(listing.warnings))


JSON = StoryReader(data.load_json)
JSON_LINES = StoryReader(data.load_json_lines)
YAML = StoryReader(lambda text: documents[0] if len(documents := data.load_yaml(text)) == 1 else documents)


def _listing(value: object) -> StoryList | None:
    top = {"userstories": value} if _are_stories(value) else data.fields(value)
    title = " ".join(first(top, "title", "project", "projectname", "name", "description").split())
    if (key := next((key for key in ("userstories", "stories") if key in top), None)) is not None:
        group = first(top, "branchname").rpartition("/")[2] or first(top, "project", "name")
        about = _outline({key: each for key, each in top.items() if key in ("project", "description")})
        return StoryList(
            "Ralph", title, group, about and f"## The whole project\n\n{about}", _stories(top[key], key), []
        )
    if isinstance(top.get("tasks"), list):
        return _task_master(top, "", title, [])
    if any(top.get(key) for key in _CRITERIA_FIELDS):
        return StoryList("story", title, "", "", [_story(value, 1)], [])
    return _tagged(value) if isinstance(value, dict) else None


def _are_stories(value: object) -> bool:
    return isinstance(value, list) and any("acceptancecriteria" in data.fields(each) for each in value)


def _tagged(top: Fields) -> StoryList | None:
    """Task Master keeps a list for each tag. `master` is the one that it starts with."""
    tags = {tag: data.fields(each) for tag, each in top.items() if isinstance(data.fields(each).get("tasks"), list)}
    filled = [tag for tag in tags if tags[tag]["tasks"]]
    if not tags:
        return None
    tag = "master" if "master" in filled else next(iter(filled or tags))
    others = ", ".join(scalar(other) for other in filled if other != tag)
    warning = f"Only the tag {scalar(tag)} is read. To build {others}, put each in a file of its own."
    return _task_master(tags[tag], scalar(tag), "", [warning] if others else [])


def _task_master(top: Fields, tag: str, title: str, warnings: list[str]) -> StoryList | None:
    tasks = top["tasks"]
    if isinstance(tasks, list) and tasks and not any("title" in data.fields(task) for task in tasks):
        return None  # Many other tools have a `tasks` too.
    title = title or first(data.fields(top.get("metadata")), "projectname")
    stories = _stories(tasks, "tasks")
    ids = {story.order.id for story in stories}
    for index, story in enumerate(stories):  # To wait for the subtask `3.2` is to wait for task 3.
        after = dict.fromkeys(name if name in ids else name.partition(".")[0] for name in story.order.after)
        stories[index] = story._replace(order=story.order._replace(after=tuple(after)))
    return StoryList("Task Master", title, "task" if tag in ("", "master") else tag, "", stories, warnings)


def _stories(listed: object, key: str) -> list[Story]:
    if not isinstance(listed, list) or not listed:
        raise SpecError(f"`{key}` is empty, or is no list. List the work in it, each with an `id` and a `title`.")
    return [_story(each, position) for position, each in enumerate(listed, 1)]


def _story(value: object, position: int) -> Story:
    found = data.fields(value)
    order = data.order_of(found)
    order = order._replace(id=order.id or str(position), rank=data.rank_of(found, "priority"))
    criteria = _claims(next((found[key] for key in _CRITERIA_FIELDS if found.get(key)), None))
    title = " ".join(first(found, "title", "name", "description", "story").split()) or (criteria and criteria[0].text)
    if not title or not isinstance(value, dict):
        raise SpecError(f"Entry {position} of the list has no `title`. Give it one, or remove it.")
    rest = {key: each for key, each in value.items() if data.plain(key) not in _BOOKKEEPING}
    details = "\n\n".join(filter(None, (first(found, key) for key in ("description", "details", "teststrategy"))))
    listed = found.get("subtasks")
    subtasks = [
        each for each in (listed if isinstance(listed, list) else []) if not data.order_of(data.fields(each)).closed
    ]
    return Story(title, f"# {title}\n\n{_outline(rest)}".strip(), criteria, _claims(subtasks), details, order)


def _claims(value: object) -> list[Claim]:
    """Criteria from a list of sentences or of mappings, or from one text with one on each line."""
    if isinstance(value, dict):
        value = [{key: each} for key, each in value.items()]
    if not isinstance(value, list):
        value = [line.strip().removeprefix("- ") for line in scalar(value).split("\n")]
    found = []
    for each in value:
        inner = data.fields(each)
        if lead := first(inner, "title", "text", "criterion", "description"):
            stated, rest = split_id(first(inner, "id"))
            text, body = f"{stated}: {lead}" if stated and not rest else lead, _outline(each)
        else:  # YAML takes `- Errors: none` for a mapping.
            text, body = _outline(each).removeprefix("- ").replace("\n- ", "; "), ""
        found.append(Claim(" ".join(text.split()), body))
    return [claim for claim in found if claim.text]


def _outline(value: object) -> str:
    """Any value as a Markdown list, so that the agents get every field."""
    if isinstance(value, list):
        return "\n".join(f"- {_indented(text).lstrip().removeprefix('- ')}" for text in map(_outline, value) if text)
    if not isinstance(value, dict):
        return scalar(value)
    lines = []
    for key, each in value.items():
        if text := _outline(each):
            nested = isinstance(each, dict | list) or "\n" in text
            lines.append(f"- {scalar(key)}:\n{_indented(text)}" if nested else f"- {scalar(key)}: {text}")
    return "\n".join(lines)


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
