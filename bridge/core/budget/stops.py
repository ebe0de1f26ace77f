"""What an account may still spend once its pause has begun. Stopping costs quota too, and so does handing off."""

from bridge.core.budget.costs import Cost, rise
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.lines import crowd_margin
from bridge.core.budget.usage import Usage, usage
from protocol.quota import WEEKLY

# About 12 points of a 5-hour window, in which most turns end. It comes out of what the week's line keeps in reserve.
FINISHING_PCT = 2


def spent_in_pause(ledger: Ledger, account: str, use: Usage) -> Cost:
    pause = ledger.sides[account].pause
    return rise(pause.windows if pause else {}, {s.name: s.window for s in use.fresh})


def turns_may_finish(ledger: Ledger, account: str, now: float) -> bool:
    """A week's line is far from its limit, and work that stops there lies half done for days.

    Not at the fixed line, where nothing is known of how fast the week fills.
    """
    side, use = ledger.sides[account], usage(ledger, account, now)
    if side.pause is None or side.pause.resets.keys() != {WEEKLY}:
        return False
    target = ledger.settings.target_util - crowd_margin(WEEKLY, side.sessions, ledger.settings)
    has_room = any(s.name == WEEKLY and s.projection and s.window.util < target for s in use.fresh)
    return has_room and spent_in_pause(ledger, account, use).get(WEEKLY, FINISHING_PCT) < FINISHING_PCT


def fits_another_stop(ledger: Ledger, account: str, now: float) -> bool:
    """Whether a turn that costs what stopping did would end before the limit."""
    use = usage(ledger, account, now)
    spent = spent_in_pause(ledger, account, use)
    return all(s.window.util + spent[s.name] < 100 for s in use.fresh if spent.get(s.name))
