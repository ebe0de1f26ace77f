"""What `abg budget` prints. Foreign text goes in as `Text`, never as markup."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bridge.core.budget import queries
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.lines import Standing
from bridge.core.budget.units import half_up, percent, window_label
from bridge.core.budget.usage import usage
from bridge.views import budget_text as text
from bridge.views.budget import reviewed
from bridge.views.quota_series import NEAR_LINE_PCT
from bridge.views.times import moment
from protocol.quota import FIVE_HOUR, WEEKLY

BAR_CELLS = 33  # about 3% a cell, and leaves room for the figures in 80 columns
_NO_LINE = {"no-fill": "no pause expected", "paid": text.PAID}
_PHASE_STYLES = {"normal": "green", "balance": "yellow", "underutilized": "cyan", "paused": "red"}


def overview(ledger: Ledger, now: float) -> RenderableType:
    if not ledger.settings.enabled:
        return Text(text.DISABLED)
    ledger = reviewed(ledger, now)
    phase, gate = queries.phase(ledger, now), queries.gate(ledger, now)
    heading = Text.assemble(
        "Phase ",
        (phase, f"bold {_PHASE_STYLES[phase]}"),
        " · gate to Codex ",
        (gate, "bold green" if gate == "open" else "bold red"),
        f" · Codex tier {queries.tier(ledger, now)}" if ledger.settings.tier_control else "",
    )
    parts: list[RenderableType] = [heading]
    for agent in ledger.sides:
        parts += ["", *_agent(ledger, agent, now)]
    if notes := text.notes(ledger, now):
        parts += ["", *map(plain, notes)]
    return Group(*parts)


def _agent(ledger: Ledger, agent: str, now: float) -> Iterator[RenderableType]:
    use = usage(ledger, agent, now)
    title = Text(agent.title(), "bold")
    yield grid([(title, Text(text.provenance(ledger, agent, now), "dim"))], first_width=8)
    if use.record:
        fresh, windows = {s.name: s for s in use.fresh}, use.record.windows()
        rows = [
            (
                Text(window_label(name, windows.get(name))),
                _window(fresh[name], now) if name in fresh else Text(text.why_unknown(windows.get(name), now)),
            )
            for name in (FIVE_HOUR, WEEKLY)
        ]
        yield indented(grid(rows, first_width=6))
    for warning in text.warnings(ledger, agent, now):
        yield indented(plain(f"Warning: {warning}", "yellow"))


def _window(standing: Standing, now: float) -> Text:
    window = standing.window
    line = _NO_LINE.get(standing.kind, f"pause at {percent(standing.pause_line)}")
    return Text.assemble(
        _bar(standing),
        (f" {percent(window.util):>5}", "bold"),
        f"  {line}\n",
        (f"resets {moment(window.reset_epoch, now)}\n{text.pace(window, now)}", "dim"),
    )


def _bar(standing: Standing) -> Text:
    room = standing.pause_line - standing.window.util
    colour = "red" if room <= 0 else "yellow" if room <= NEAR_LINE_PCT else "green"
    filled, line = (half_up(pct / 100 * BAR_CELLS) for pct in (standing.window.util, standing.pause_line))
    cells = [("█", colour)] * filled + [("░", "dim")] * (BAR_CELLS - filled)
    cells.insert(line, ("┃", "bold"))
    return Text.assemble(*cells)


def grid(rows: Iterable[tuple[Text, Text]], first_width: int | None = None) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=first_width, no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def plain(words: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else " " for c in words), style)
