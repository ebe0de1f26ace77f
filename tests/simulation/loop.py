"""An asyncio loop whose time is the world's, and which has no I/O."""

import asyncio
import contextvars
from collections import deque

from anyio._core._eventloop import reset_current_async_library, set_current_async_library


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, world):
        self.world = world
        self.ready = deque()
        self.due = self.closed = False
        self.errors = []
        self.thaws_at = 0
        # As `anyio.run` does, or anyio would not know its loop in a plain callback.
        token = set_current_async_library("asyncio")
        self.context = contextvars.copy_context()
        reset_current_async_library(token)

    def time(self):
        return self.world.now

    def call_soon(self, callback, *arguments, context=None):
        return self.enqueue(asyncio.Handle(callback, arguments, self, context or self.context))

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self.world.now + delay, callback, *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.TimerHandle(when, callback, arguments, self, context or self.context)
        self.world.at(when, self.enqueue, handle)
        return handle

    def enqueue(self, handle):
        if not self.closed and not handle.cancelled():
            self.ready.append(handle)
            if not self.due:
                self.due = True
                self.world.at(max(self.world.now, self.thaws_at), self.drain)
        return handle

    def drain(self):
        """Run until every task waits. An error that nobody handles would end a real daemon, so it ends the seed."""
        asyncio._set_running_loop(self)
        try:
            while self.ready:
                if not (handle := self.ready.popleft()).cancelled():
                    handle._run()
        finally:
            self.due = False
            asyncio._set_running_loop(None)
        if self.errors:
            raise self.errors.pop()

    def call_exception_handler(self, context):
        if "handle" in context:  # The other reports come from the garbage collector.
            self.errors.append(context["exception"])

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        return asyncio.Task(coroutine, loop=self, **options)

    def get_task_factory(self):
        return None

    def get_debug(self):
        return False

    def is_closed(self):
        return self.closed

    def _timer_handle_cancelled(self, handle):
        pass
