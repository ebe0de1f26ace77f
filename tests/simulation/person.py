"""The person at the two terminals, and the weather around them."""

from functools import partial

from protocol import control
from protocol.errors import Refused
from tests.simulation.daemon import Link
from tests.simulation.orders import Orders

# These come as often on a night of tasks as on a day of talk.
CALAMITIES = (
    "daemon killed",
    "session killed",
    "person sends to a session",
    "quota runs low",
    "provider goes down",
    "login is lost",
    "person looks at the status",
)


class Person:
    def __init__(self, world):
        self.world, self.link = world, Link(world)
        self.thread = None  # The one that their Codex terminal shows.
        self.orders = Orders(world, self.ask)
        self.acts = {
            "person sends to Codex": (8, partial(self.send, "codex")),
            "person sends to Claude": (4, partial(self.send, "claude")),
            "person types in Codex": (3, self.type_in_codex),
            "person types in Claude": (5, self.type_in_claude),
            "person interrupts Codex": (3, self.interrupt_codex),
            "person interrupts Claude": (1, self.interrupt_claude),
            "person starts a new thread": (1, self.new_thread),
            "person returns to an old thread": (1, self.old_thread),
            "person clears Claude's session": (0.5, self.clear_claude),
            "person pauses an agent": (0.7, self.pause),
            "person cancels a message": (1, self.cancel),
            "person overrides the budget": (0.3, partial(self.ask, control.Continue(override_seconds=60))),
            "person sends to a guest": (3, self.send_to_guest),
            "person sends to a session": (2, self.send_to_session),
            "session killed": (1.5, self.kill_session),
            "person looks at the status": (3, self.attend),
            "daemon killed": (1, world.daemon.crash),
            "daemon frozen": (0.7, self.freeze_daemon),
            "app-server killed": (1, world.codex.crash),
            "app-server frozen": (0.7, self.freeze_codex),
            "Claude killed": (1, self.kill_claude),
            "quota runs low": (2, self.squeeze),
            "provider goes down": (1, partial(self.break_provider, "outage")),
            "login is lost": (0.5, partial(self.break_provider, "login")),
            "probe outage": (0.7, self.break_probe),
            "clock jumps forward": (0.5, partial(self.jump, 1)),
            "clock jumps back": (0.8, partial(self.jump, -1)),
        }
        shares = {name: 1 if name in CALAMITIES else 2 * world.chattiness for name in self.acts}
        self.acts |= self.orders.acts
        self.weights = [
            weight * shares.get(name, 0.2 / world.chattiness) * world.random.choice((0.1, 1, 1, 2))
            for name, (weight, _) in self.acts.items()
        ]

    def act(self):
        """An act that finds nothing to act on returns False, and is not counted."""
        name = self.world.random.choices(list(self.acts), self.weights)[0]
        if self.acts[name][1]() is not False:
            self.world.count(name)

    def ask(self, request, *done):
        self.world.say("person", request)
        self.link.request(request, *done)

    def send(self, to):
        text = self.world.watch.new_text()
        on_busy = self.world.random.choice(("queue", "queue", "queue", "steer", "interrupt"))
        request = control.Send(to, text, text, "queue" if to.startswith("claude") else on_busy)
        self.ask(request, partial(self.world.watch.answered, text))

    def send_to_guest(self):
        return bool(self.world.guests) and self.send(self.world.random.choice(self.world.guests).name)

    def send_to_session(self):
        sessions = [name for name, agent in self.world.watch.state.agents.items() if agent.profile.task]
        return bool(sessions) and self.send(self.world.random.choice(sessions))

    def terminal(self):
        """The thread in their terminal. `abg codex` joins the pair's, and resumes it after a server's restart."""
        codex = self.world.codex
        if not codex.pid or codex.thaws_at > self.world.now:
            return None
        if self.thread not in codex.threads:
            self.thread = self.world.watch.state.agents["codex"].conversation.thread
        if thread := codex.threads.get(self.thread):
            codex.load(thread)
        return thread

    def type_in_codex(self):
        return bool(thread := self.terminal()) and self.world.codex.submit(thread, "Go on.", self.world.name("typed"))

    def interrupt_codex(self):
        thread = self.terminal()
        return bool(thread and thread.running) and self.world.codex.end(thread, "interrupted")

    def new_thread(self):
        if not self.terminal():
            return False
        self.thread = self.world.codex.new_thread().id
        return True

    def old_thread(self):
        others = [thread.id for thread in self.world.codex.threads.values() if thread.on_disk]
        if not self.terminal():
            return False
        self.thread = self.world.random.choice(others)
        return self.type_in_codex()

    def type_in_claude(self, text="Go on."):
        return bool(self.world.claude.pid) and self.world.claude.type(text)

    def interrupt_claude(self):
        return bool(self.world.claude.turn) and self.world.claude.escape()

    def clear_claude(self):
        claude = self.world.claude
        return bool(claude.pid and not claude.turn) and claude.new_session("clear")

    def kill_claude(self):
        if not self.world.claude.pid:
            return False
        self.world.claude.kill()
        if self.world.chance(0.7):
            self.world.after(self.world.between(0.3, 60), self.open_claude)
        return True

    def open_claude(self):
        """`abg claude` first asks for the seat, which a headless Claude keeps for the length of its turn."""

        def start(answer):
            if not (isinstance(answer, Refused) or self.world.claude.pid):
                self.world.claude.start()

        if not self.world.claude.pid:
            self.ask(control.Launch("claude"), start)

    def pause(self):
        self.ask(control.Pause((self.world.random.choice(self.world.members),)))

    def cancel(self):
        waiting = [message for agent in self.world.watch.state.agents.values() for message in agent.mail.waiting]
        return bool(waiting) and self.ask(control.Cancel(self.world.random.choice(waiting)))

    def attend(self):
        """Do what the status asks for, and nothing that it does not."""
        state = self.world.watch.state
        for entry in [*state.holds.values(), *state.inbox.values()]:
            if entry.agent == "claude" and entry.kind in ("absent", "reconnect", "stalled"):
                self.open_claude()
            elif entry.agent == "claude" and entry.kind in ("unread", "resume_unacknowledged", "task_silent"):
                self.open_claude()
                task = state.task_of("claude") if entry.kind == "task_silent" else None
                ask = task and f"{'Review' if task.step == 'reviewing' else 'Build'} task {task.id}."
                self.type_in_claude(ask or "Call get_messages.")
            elif entry.kind == "question":
                self.ask(control.Answer(entry.id, "That way."))
            elif entry.kind == "doubt":  # They look at what the agent did.
                self.ask(control.Permit(entry.id, entry.subject not in self.world.watch.client_ids))
            elif entry.kind == "plan":
                self.orders.decide_on_plan(entry)
            elif entry.kind == "unsettled" and "junit.xml" in entry.text:
                self.world.repository.ignored = ("junit.xml",)
            elif entry.traits.quotes_output and entry.task:
                self.orders.mend_checks(entry)
            elif entry.kind == "merge_blocked":
                self.world.repository.checked_out.clear()
            # What waits for a provider is tried again by itself.
            is_patient = entry.kind in ("login", "outage") and self.world.chance(0.9)
            if "continue" in entry.traits.verbs and entry.kind != "stalled" and not is_patient:
                self.orders.let_go_on(entry)
        self.orders.go_on_with_halted_tasks()

    def kill_session(self):
        sessions = [body for body in self.world.bodies() if body not in (self.world.claude, self.world.codex)]
        return bool(sessions) and self.world.end(self.world.random.choice(sessions))

    def freeze_daemon(self):
        if life := self.world.daemon.life:
            life.loop.thaws_at = self.world.now + self.world.between(1, 60)
        return bool(life)

    def freeze_codex(self):
        self.world.codex.thaws_at = self.world.now + self.world.between(1, 90)

    def break_provider(self, fault):
        account = self.world.random.choice(list(self.world.accounts.values()))
        account.break_down(fault, self.world.between(20, 3000))

    def squeeze(self):
        account = self.world.random.choice(list(self.world.accounts.values()))
        account.squeeze(self.world.random.choice((85, 89, 95, 99, 100)))

    def break_probe(self):
        for account in self.world.accounts.values():
            account.probe_back_at = self.world.now + self.world.between(100, 3000)
        return self.world.has_probe

    def jump(self, direction):
        self.world.skew += (seconds := direction * self.world.between(2, 7200 if direction > 0 else 900))
        self.world.watch.clock_went_back |= direction < 0
        self.world.say("clock", f"{seconds:+.0f} s")
