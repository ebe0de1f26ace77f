"""One measure beside its baseline and its target."""

from typing import NamedTuple

HEADER = "| Measure | Ours | Baseline | Target | Met |\n|---|---|---|---|---|"


class Row(NamedTuple):
    """With a `baseline`, the target is a multiple of it."""

    name: str
    value: float
    unit: str
    baseline: float | None = None
    baseline_name: str = ""
    target: float | None = None
    at_least: bool = False

    def __str__(self) -> str:
        ratio = self.value / self.baseline if self.baseline else self.value
        ours = amount(self.value, self.unit) + (f" ({ratio:.2f}×)" if self.baseline else "")
        baseline = f"{self.baseline_name}: {amount(self.baseline, self.unit)}" if self.baseline else ""
        if self.target is None:
            return f"| {self.name} | {ours} | {baseline} | | |"
        target = f"{self.target:g}×" if self.baseline else amount(self.target, self.unit)
        met = ratio >= self.target if self.at_least else ratio <= self.target
        bound = "≥" if self.at_least else "≤"
        return f"| {self.name} | {ours} | {baseline} | {bound} {target} | {'yes' if met else 'no'} |"


def limit(name: str, value: float, unit: str, target: float) -> Row:
    return Row(name, value, unit, target=target)


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
