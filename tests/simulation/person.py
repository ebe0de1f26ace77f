"""The person at the two terminals, and the weather around them."""

from functools import partial

from bridge.core.attention import NEWS_KINDS, PARKING_KINDS
from bridge.core.state import AGENTS
from protocol import control
from protocol.events.tasks import Check, Criterion
from tests.simulation.daemon import Link


class Person:
    def __init__(self, world):
        self.world, self.link = world, Link(world)
        self.thread = None  # The one that their Codex terminal shows.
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
            "person adds a task": (1.2, self.add_task),
            "person cancels a task": (0.4, self.cancel_task),
            "person looks at the status": (3, self.attend),
            "daemon killed": (1, world.daemon.crash),
            "daemon frozen": (0.7, self.freeze_daemon),
            "app-server killed": (1, world.codex.crash),
            "app-server frozen": (0.7, self.freeze_codex),
            "Claude killed": (1, self.kill_claude),
            "quota runs low": (2, self.squeeze),
            "probe outage": (0.7, self.break_probe),
            "clock jumps forward": (0.5, partial(self.jump, 1)),
            "clock jumps back": (0.8, partial(self.jump, -1)),
        }
        self.weights = [weight * world.random.choice((0.1, 1, 1, 2)) for weight, _ in self.acts.values()]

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
        request = control.Send(to, text, text, on_busy if to == "codex" else "queue")
        self.ask(request, partial(self.world.watch.answered, text))

    def terminal(self):
        """The thread in their terminal. `abg codex` joins the pair's, and resumes it after a server's restart."""
        codex = self.world.codex
        if not codex.pid or codex.thaws_at > self.world.now:
            return None
        if self.thread not in codex.threads:
            self.thread = self.world.watch.state.agents["codex"].thread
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
        if not self.world.claude.pid:
            self.world.say("person", "opens Claude")
            self.world.claude.start()

    def pause(self):
        self.ask(control.Pause((self.world.random.choice(AGENTS),)))

    def cancel(self):
        waiting = [message for agent in self.world.watch.state.agents.values() for message in agent.waiting]
        return bool(waiting) and self.ask(control.Cancel(self.world.random.choice(waiting)))

    def add_task(self):
        builder, key = self.world.random.choice(("", *AGENTS)), self.world.name("task:")
        criteria, checks = (Criterion("c1", "It works."),), (Check("tests", "true"),)
        self.ask(control.AddTask("Build it", "The spec.", criteria, builder, checks, key=key))

    def cancel_task(self):
        task = self.world.watch.state.active_task
        return bool(task) and self.ask(control.CancelTask(task))

    def attend(self):
        """Do what the status asks for, and nothing that it does not."""
        state = self.world.watch.state
        for concern in [*state.holds.values(), *state.attention.values()]:
            if concern.agent == "claude" and concern.kind in ("absent", "reconnect", "stalled"):
                self.open_claude()
            elif concern.agent == "claude" and concern.kind in ("unread", "resume_unacknowledged", "task_silent"):
                self.open_claude()
                self.type_in_claude("Call get_messages.")
            elif concern.id in state.holds or concern.kind in PARKING_KINDS + NEWS_KINDS:
                self.ask(control.Continue(concern.id))

    def freeze_daemon(self):
        if life := self.world.daemon.life:
            life.loop.thaws_at = self.world.now + self.world.between(1, 60)
        return bool(life)

    def freeze_codex(self):
        self.world.codex.thaws_at = self.world.now + self.world.between(1, 90)

    def squeeze(self):
        self.world.accounts[self.world.random.choice(AGENTS)].squeeze(self.world.random.choice((85, 89, 95, 99, 100)))

    def break_probe(self):
        for account in self.world.accounts.values():
            account.probe_back_at = self.world.now + self.world.between(100, 3000)
        return self.world.has_probe

    def jump(self, direction):
        self.world.skew += (seconds := direction * self.world.between(2, 7200 if direction > 0 else 900))
        self.world.watch.clock_went_back |= direction < 0
        self.world.say("clock", f"{seconds:+.0f} s")
