"""`abg demo`, and that its audit can fail."""

from bridge.standins.stage import Stage
from cli.demo.audit import audit
from store.reader import Log


def test_the_demo_completes_and_its_audit_notices_a_lost_commit_and_a_doubled_turn(sandbox):
    shown = sandbox.abg("demo", "--keep", sandbox.root / "demo").stdout
    assert "stand-ins" in shown.split("\n")[0]
    assert shown.count("✓") == 6
    assert not any(sandbox.state.iterdir())

    stage = Stage(str(sandbox.root / "demo"))
    inputs = [*stage.script.inputs(), *stage.claude_script.inputs()]
    stage.git("branch", "-f", "night", "night~1")
    with Log(stage.pair.log) as log:
        failed = [claim for holds, claim in audit(stage, log, [*inputs, inputs[0]]) if not holds]
    assert [claim.split()[0] for claim in failed] == ["night", "each"]
