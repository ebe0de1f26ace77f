"""A stand-in forge, over the stand-in for git. It keeps the promises of `bridge.forge.Forge`, and makes no others."""

import hashlib
import itertools
from collections import Counter, defaultdict

from msgspec.structs import replace

from bridge.core.pulls.orders import sort_out
from bridge.specs.offers import offers
from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Terms
from protocol.forge import Blocker, Ci, CiResult, Comment, ForgeError, Issue, PullRequest, Repository, Trouble

REPOSITORY = Repository("https://forge.test", "team/app")
LABEL = "night"
CRITERIA = "## Acceptance criteria\n\n- It works\n- It is tested\n"


class Forge:
    """`judge(commit)` gives a commit's CI results. The methods that are not async are what people do there."""

    repository = REPOSITORY

    def __init__(self, files):
        self.files, self.numbers = files, itertools.count(1)
        self.branches, self.all_issues, self.requests, self.bodies = {"main": files.head}, {}, {}, {}
        self.said, self.answers = defaultdict(list), Counter()  # By pull request, and by comment.
        self.answer_texts, self.pushes, self.trouble = [], [], None
        self.judge = lambda commit: (CiResult("ci", "passed"),)

    def file(self, title, body=CRITERIA, standing="writer", blockers=()):
        number = next(self.numbers)
        url = f"{REPOSITORY.url}/issues/{number}"
        self.all_issues[number] = Issue(number, url, title, "", "", "sam", standing, True, (LABEL,), tuple(blockers))
        self.edit(number, body=body)
        return number

    def edit(self, number, **changes):
        issue = replace(self.all_issues[number], **changes)
        self.all_issues[number] = replace(
            issue, revision=hashlib.sha1(f"{issue.title}{issue.body}".encode()).hexdigest()
        )

    def comment(self, number, text, standing="writer", **more):
        comment = Comment(f"c{next(self.numbers)}", "comment", "", "ann", standing, text, **more)
        self.said[number].append(comment)
        return comment.id

    def commit(self, branch, changes):
        self.branches[branch] = self.files.on_top(self.branches[branch], changes)
        return self.branches[branch]

    def close(self, number, state="closed"):
        self.requests[number] = replace(self.current(number), state=state)

    def squash(self, number, orphans=False):
        """With `orphans`, it goes as with `gh pr merge --delete-branch` on GitHub."""
        pull, files = self.current(number), self.files
        fork = next(commit for commit in files.ancestors(pull.head) if files.holds(self.branches[pull.base], commit))
        self.commit(pull.base, files.patch(fork, pull.head))
        self.close(number, "merged")
        for child in [
            n for n, each in self.requests.items() if orphans and (each.state, each.base) == ("open", pull.branch)
        ]:
            self.requests[child] = replace(self.current(child), state="closed", lost_base=True)
        for issue in self.all_issues if pull.base == "main" else ():
            if f"Closes #{issue}" in self.bodies[number].splitlines():
                self.edit(issue, open=False)

    def current(self, number):
        pull = self.requests[number]
        return replace(pull, head=self.branches[pull.branch]) if pull.state == "open" else pull

    def tree(self, number):
        return self.files.snapshots[self.current(number).head]

    def order(self, state, history, into="", pr=True, watch=False, items=(), **more):
        """As `abg run --issues night --pr` makes it, or with `items` as it does for files."""
        found = [] if items else offers(self.listed(LABEL))
        taken, numbers = sort_out(state, history, found, for_pulls=pr), tuple(each.ref.number for each in found)
        base = self.branches["main"] if pr else ""
        terms = Terms("worktree", base=base, into=into, pr="main" * pr, access=Access("sandbox"))
        watching = control.Watching(REPOSITORY, numbers, label="" if items else LABEL, endless=watch)
        return control.StartRun(
            (*items, *taken.items), tuple(taken.tasks), terms=terms, backlog=LABEL, forge=watching, **more
        )

    def listed(self, label):
        return [self.with_blockers(each) for each in self.all_issues.values() if each.open and label in each.labels]

    def with_blockers(self, issue):
        own = (self.all_issues.get(each, each) for each in issue.blockers)
        return replace(issue, blockers=tuple(Blocker(each.number, each.url, each.open) for each in own))

    # What the daemon asks.

    def reach(self):
        if self.trouble:
            raise ForgeError(self.trouble)

    async def issues(self, label):
        self.reach()
        return self.listed(label)

    async def issue(self, number):
        self.reach()
        return self.with_blockers(self.all_issues[number])

    async def pulls(self, numbers):
        self.reach()
        return {number: self.current(number) for number in numbers}

    async def open_pull(self, branch, base, title, body, *, draft=False):
        self.reach()
        if known := next((n for n, pull in self.requests.items() if pull.branch == branch and not pull.lost_base), 0):
            return self.current(known)
        number = next(self.numbers)
        url, self.bodies[number] = f"{REPOSITORY.url}/pulls/{number}", body
        self.requests[number] = PullRequest(number, url, "open", branch, self.branches[branch], base, draft)
        return self.current(number)

    async def edit_pull(self, number, *, base=None, body=None):
        self.reach()
        self.requests[number] = replace(self.requests[number], base=base or self.requests[number].base)
        self.bodies[number] = body or self.bodies[number]
        return self.current(number)

    async def ci(self, commit, *, logs=False):
        self.reach()
        return Ci(commit, tuple(each if logs else replace(each, log="") for each in self.judge(commit)))

    async def comments(self, number):
        self.reach()
        return [replace(each, answered=bool(self.answers[each.id])) for each in self.said[number]]

    async def answer(self, number, comments, text):
        self.reach()
        if not all(self.answers[each] for each in comments):
            self.answers.update(comments)
            self.answer_texts.append(text)
            self.comment(number, text, "ours")

    async def fetch(self, branch):
        self.reach()
        return self.branches.get(branch)

    async def push(self, branch, commit, *, lease):
        """It forces, as a lease lets git do: that no commit is lost is for the core to see to."""
        self.reach()
        if not self.files.holds(self.branches.get(branch), commit):
            if self.branches.get(branch) != lease:
                raise ForgeError(Trouble("moved", f"{branch} has moved."))
            self.branches[branch] = commit
            self.pushes.append((branch, commit))

    async def aclose(self):
        pass
