"""Lays decoded files and variables over one another. One bad value costs only itself."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from bridge.config.keys import ALL_KEYS, KEYS, Key, Number, TierMembers
from protocol.quota import number
from protocol.settings import BudgetSettings, Settings

Owner = Literal["user", "project"]
Layer = tuple[str, Owner, dict[str, Any]]  # its name in warnings, whose it is, content

_SHOWN_CHARACTERS = 40  # enough of a bad value to recognise it
_DEEPEST_SECTION = 2  # as in budget.maximize
_PERSONAL_SECTIONS = {"agents": "abg agent add", "forges": "abg forge add"}  # each with what writes it


def resolve(
    layers: Iterable[Layer], overrides: Mapping[str, str], base: Settings | None = None
) -> tuple[Settings, tuple[str, ...]]:
    """The settings, and a warning for each thing that was set aside."""
    settings, warnings = base or Settings(), list[str]()
    for layer in layers:
        settings = _with(settings, _file_values(layer, warnings))
    settings = replace(settings, budget=_consistent(settings.budget, warnings))
    settings = _with(settings, _variable_values(overrides, warnings))
    settings = replace(settings, budget=_consistent(settings.budget, warnings))
    return settings, tuple(dict.fromkeys(warnings))


def look_up(content: dict[str, Any], path: str) -> Any:
    """The value at a dotted path, or UNSET. ValueError if a section on the way is no object."""
    value: Any = content
    parts = path.split(".")
    for depth, part in enumerate(parts):
        if not isinstance(value, dict):
            raise ValueError(f"{'.'.join(parts[:depth])} must be an object, not {_shown(value)}")
        if (value := value.get(part, UNSET)) is UNSET:
            break
    return value


def _file_values(layer: Layer, warnings: list[str]) -> Iterator[tuple[Key, object]]:
    name, owner, content = layer
    warnings += (f"{name}: {path} is no setting, so it is ignored; use {meant}" for path, meant in _slips(content))
    for section, command in _PERSONAL_SECTIONS.items():
        if owner == "project" and section in content:
            warnings.append(f"{name}: a project may not set {section}, so it is ignored; use `{command}`")
    for key in ALL_KEYS:
        try:
            raw = look_up(content, key.path)
        except ValueError as error:
            warnings.append(f"{name}: {error}; it is ignored")
            continue
        if raw is UNSET or (raw is None and isinstance(key.kind, TierMembers)):
            continue
        if key.personal and owner == "project":
            remedy = f"use {key.variable} or the user-level config"
            warnings.append(f"{name}: a project may not set {key.path}, so it is ignored; {remedy}")
        elif (value := key.kind.parse(raw)) is None:
            warnings.append(f"{name}: {key.path} must be {key.kind}, not {_shown(raw)}; it is ignored")
        elif key.field:
            yield key, value


def _slips(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Unknown keys that are a setting in another case, style or section, each with that setting."""
    for name, value in section.items():
        path = prefix + name
        if path in _PERSONAL_SECTIONS or ("." not in name and any(key.path == path for key in ALL_KEYS)):
            continue
        if isinstance(value, dict) and "." not in name and prefix.count(".") < _DEEPEST_SECTION:
            yield from _slips(value, f"{path}.")
        elif meant := next((key.path for key in ALL_KEYS if _is_slip(path, key.path)), None):
            yield path[:_SHOWN_CHARACTERS], meant if meant != path else "a nested object in place of the dots"


def _is_slip(path: str, setting: str) -> bool:
    given, real = (text.rpartition(".")[2] for text in (path, setting))
    # A one-word name, such as `enabled`, may well be another tool's.
    return not real.islower() and given.replace("_", "").replace("-", "").lower() == real.lower()


def _variable_values(overrides: Mapping[str, str], warnings: list[str]) -> Iterator[tuple[Key, object]]:
    for key in KEYS:
        if key.variable is None or key.variable not in overrides:
            continue
        raw, kind = overrides[key.variable], key.kind
        if key.variable.endswith("_MS") and isinstance(kind, Number):
            kind = Number(kind.low * 1000, kind.high * 1000)
            value: object = (number(kind.parse(raw)) or 0) / 1000 or None
        else:
            value = kind.parse(raw)
        if value is None:
            warnings.append(f"{key.variable} must be {kind}, not {_shown(raw)}; it is ignored")
        else:
            yield key, value


def _with(settings: Settings, values: Iterable[tuple[Key, object]]) -> Settings:
    for key, value in values:
        if key.in_budget:
            settings = replace(settings, budget=replace(settings.budget, **{key.field: value}))
        else:
            settings = replace(settings, **{key.field: value})
    return settings


def _consistent(budget: BudgetSettings, warnings: list[str]) -> BudgetSettings:
    """Undoes values that are each in range, but contradict one another."""
    defaults = BudgetSettings()
    if budget.pause_at <= budget.resume_below:
        warnings.append(
            f"budget.pauseAt ({budget.pause_at:g}) must be above budget.resumeBelow "
            f"({budget.resume_below:g}); both take their defaults"
        )
        budget = replace(budget, pause_at=defaults.pause_at, resume_below=defaults.resume_below)
    if budget.target_util <= max(budget.pause_at, budget.admission_at):
        warnings.append(
            f"budget.maximize.targetUtil ({budget.target_util:g}) must be above budget.pauseAt "
            f"({budget.pause_at:g}) and budget.maximize.admissionAt ({budget.admission_at:g}); "
            "all of budget.maximize takes its defaults"
        )
        budget = replace(budget, **{k.field: k.default for k in KEYS if k.path.startswith("budget.maximize.")})
    if budget.tier_control and budget.tier_full is None:
        warnings.append("budget.codexTierControl stays off until budget.codexTiers.full says what to go back to")
        budget = replace(budget, tier_control=False)
    if budget.tier_control and not (budget.tier_balanced or budget.tier_eco):
        warnings.append("budget.codexTierControl does nothing until budget.codexTiers has balanced or eco")
    return budget


def _shown(value: object) -> str:
    return json.dumps(value)[:_SHOWN_CHARACTERS]
