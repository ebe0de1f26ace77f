"""The hooks that the person's own commit would run and ours does not, each with a check that takes its place."""

import os
import shlex
from collections.abc import Collection, Iterator

from bridge.worktree import disk
from bridge.worktree.repository import Repository

HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
FRAMEWORK = "pre-commit run --all-files"
# A check sees the work as committed, and a hook looks at what is staged. So it gets a repository in which that is so.
AS_STAGED = (
    "t=$(mktemp -d) && git clone -qsn . $t && export GIT_DIR=$t/.git && git read-tree HEAD && "
    "{{ git reset -q --soft HEAD~ || exit 0; }} && {hook}"
)
# Only the commit that is being merged has its real message.
WITH_MESSAGE = 't=$(mktemp) && git log -1 --format=%B >$t && if grep -q "^Builder: " $t; then {hook} $t; fi'


def notes(repository: Repository, labels: Collection[str]) -> Iterator[str]:
    """A hook goes unmentioned once a check has its name as a label."""
    hooks = {name: path for name, path in installed(repository).items() if name not in labels}
    for name, path in hooks.items():
        check = check_for(repository, name, path)
        advice = f" To have it judge the work, add --check {shlex.quote(f'{name}:{check}')}" if check else ""
        if check == FRAMEWORK:  # A check has no network.
            advice += ", and `pre-commit install-hooks` to --setup."
        yield f"Your {name} hook will not run on the tasks' commits.{advice}"


def installed(repository: Repository) -> dict[str, str]:
    words = repository.git.records("config", "-z", "--show-scope", "--path", "--get-all", "core.hookspath")
    # The scope `command` is our own setting, which turns the hooks off.
    chosen = [value for scope, value in zip(words[::2], words[1::2], strict=True) if scope != "command"]
    dir = os.path.join(repository.top, chosen[-1]) if chosen else os.path.join(repository.common_dir, "hooks")
    if dir.rstrip("/").endswith("/.husky/_"):  # It has a stub for every hook, which runs the project's if there is one.
        paths = {name: os.path.join(os.path.dirname(dir.rstrip("/")), name) for name in HOOKS}
        return {name: path for name, path in paths.items() if os.path.isfile(path)}
    paths = {name: os.path.join(dir, name) for name in HOOKS}
    return {name: path for name, path in paths.items() if os.path.isfile(path) and os.access(path, os.X_OK)}


def check_for(repository: Repository, name: str, path: str) -> str:
    """Empty for a hook that judges nothing."""
    if name not in ("pre-commit", "commit-msg"):
        return ""
    if name == "pre-commit" and "pre-commit.com" in disk.read(path):
        return FRAMEWORK
    inside = os.path.relpath(path, repository.top)
    is_tracked = not inside.startswith("..") and repository.git.run("--literal-pathspecs", "ls-files", "--", inside)
    hook = shlex.quote(f"./{inside}" if is_tracked else path)
    if inside.startswith(".husky/"):
        hook = f"PATH=node_modules/.bin:$PATH sh -e {hook}"
    to_top = f"cd {'../' * repository.prefix.count('/')} && " if repository.prefix else ""
    return to_top + (AS_STAGED if name == "pre-commit" else WITH_MESSAGE).format(hook=hook)
