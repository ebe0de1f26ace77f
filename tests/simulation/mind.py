"""What either model does about a task: build it or review it, and sometimes forget to say so."""

import re

from protocol import control

DUTY = re.compile(r'`(report_done|give_verdict)` (?:with task_id "|for task )(t\d+)')


class Mind:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.duty = None

    def read(self, text):
        for duty in DUTY.findall(text):
            self.duty = duty

    def tool(self, link, name, **arguments):
        self.world.say(self.name, f"calls {name} {arguments}")
        return link.call(control.Tool(self.name, name, arguments, self.world.name("call:")))

    def do_duty(self, link):
        world = self.world
        if not self.duty or world.strikes("agent forgets its task"):
            return
        (tool, task), self.duty = self.duty, None
        if tool == "report_done" or (world.stormy and world.chance(0.1)):
            world.tree = world.name("tree")
        if tool == "report_done":
            yield self.tool(link, tool, task_id=task, summary="Built.")
            if not (world.stormy and world.chance(0.3)):
                return
            yield world.between(0.1, 8)
            world.count("builder judges its own work")
        approves = world.chance(0.7)
        if approves:
            world.watch.approvals.add((task, self.name))
        verdict = "approved" if approves else "changes_requested"
        yield self.tool(link, "give_verdict", task_id=task, verdict=verdict, results=[{"id": "c1", "passed": approves}])
