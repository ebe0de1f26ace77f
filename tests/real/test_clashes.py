"""Conflicts with no lines to merge, settled by real agents from inside their sandboxes."""

import pytest

from bridge.standins.script import Shell
from tests.harness.project import Run, approval, done, make_repository
from tests.real.lifelike import Models, both_ways, git, need_a_sandbox, write

pytestmark = pytest.mark.real


@both_ways("codex", "claude")
def test_a_builder_must_choose_and_can_get_its_own_binary_back(sandbox, builder, reviewer):
    models, gate = Models(sandbox), sandbox.gate()
    need_a_sandbox(sandbox)
    write(sandbox, {"logo.png": "\0old", "gone.txt": "old\n", ".agent/rules.md": "old\n"})
    make_repository(sandbox)
    work = Shell("printf '\\0ours' > logo.png; echo new | tee gone.txt > .agent/rules.md")
    choice = Shell("""cp "$(sed -n 's/.*saved as //p' logo.png | tail -1)" logo.png; rm gone.txt""")
    models.on("Build task t1", gate, work, done(), "Built.")
    models.on("You must choose for gone.txt", done(), "I see nothing to do.")
    models.on("still have conflict markers", choice, done(), "Chosen.")
    for _ in range(2):
        models.on("Review task t1", approval(), "Good.")
    run = Run(sandbox, "spec.md", "--into", "night", "--to", builder, "--reviewer", reviewer)
    sandbox.wait_for(gate.reached, timeout=90)
    sandbox.run(
        "sh", "-ec", "printf '\\0theirs' > logo.png; git rm -q gone.txt; git commit -qam Theirs; git branch night"
    )
    gate.open()
    assert run.end()[0] == 0 and not models.rules
    assert git(sandbox, "show", "night:logo.png", "night:.agent/rules.md") == "\0oursnew"
    assert "gone.txt" not in git(sandbox, "ls-tree", "night")
