"""`abg demo`, and that its audit can fail."""

from bridge.standins.script import Script
from cli.demo.audit import audit
from store.reader import Log


def test_the_demo_completes_and_its_audit_notices_a_doubled_turn(sandbox):
    shown = sandbox.abg("demo", "--keep", sandbox.root / "demo").stdout
    assert "stand-ins" in shown.split("\n")[0]
    assert shown.count("✓") == 6
    assert not any(sandbox.state.iterdir())

    inputs = Script(sandbox.root / "demo" / "codex-script.json").inputs()
    [path] = (sandbox.root / "demo").glob("state/bridges/*/events.db")
    with Log(str(path)) as log:
        failed = [claim for holds, claim in audit(log, [*inputs, inputs[0]], "") if not holds]
    assert [claim.split()[0] for claim in failed] == ["Codex", "Claude"]
