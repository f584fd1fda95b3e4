"""Calls in flight: plain functions in threads, and async ones as tasks of one event loop.

The loop belongs to the thread that makes the pool, and runs only while that thread asks for a
finished call. So an async eval stays on the thread on which its fixtures were made.
"""

import asyncio
import contextvars
import ctypes
import inspect
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any


class TimedOut(BaseException):
    """A call ran past its limit. It is no `Exception`, so that a client doesn't retry it."""


@dataclass(eq=False)
class Call:
    function: Callable[[], Any]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    limit: float | None = None  # in seconds
    duration: float | None = None  # None until it has ended
    error: BaseException | None = None
    result: object = None  # of a plain function
    began: float = 0.0  # by `time.perf_counter`
    thread: int | None = None


class _ThreadForEach(ThreadPoolExecutor):
    """For `asyncio.to_thread`. The usual executor has few threads, and Ctrl-C waits for them."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        future: Future[Any] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*arguments, **keywords))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="evalgate-call", daemon=True).start()
        return future


class InFlight:
    """Its length counts every call that has started and that `finished` has not yet returned."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_ThreadForEach())
        self._calls: dict[Call, asyncio.Task[None] | None] = {}
        self._ended: deque[Call] = deque()
        self._ending = threading.Lock()
        self._woken = self.loop.create_future()
        self._jobs: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._threads = 0
        self._idle_threads = threading.Semaphore(0)

    def __len__(self) -> int:
        return len(self._calls)

    def start(self, call: Call) -> None:
        if inspect.iscoroutinefunction(call.function):
            self._calls[call] = call.context.run(self.loop.create_task, self._await(call))
            return
        self._calls[call] = None
        self._begin(call)
        self._jobs.put(call)
        if not self._idle_threads.acquire(blocking=False):
            # The standard executor's threads would keep the process alive after Ctrl-C.
            self._threads += 1
            threading.Thread(target=self._work, name="evalgate-call", daemon=True).start()

    def finished(self, wait: float | None) -> Call | None:
        """The next call to end within `wait` seconds. With None, it waits as long as it takes."""
        # Stopping the loop instead would also stop a nested run of it, as under nest_asyncio.
        self._woken, timer = self.loop.create_future(), None
        if self._ended or wait == 0:
            self._wake()
        elif wait is not None:
            timer = self.loop.call_later(wait, self._wake)
        self.loop.run_until_complete(self._woken)
        if timer:
            timer.cancel()
        return self._take() if self._ended else None

    def abandon(self) -> list[Call]:
        """Stop the calls that are still running, and return those that had ended."""
        ended = [self._take() for _ in range(len(self._ended))]
        for call in self._calls:
            self._stop(call, KeyboardInterrupt)
        self._calls.clear()
        # One turn of the loop cancels the tasks, and clears what the interrupted turn left.
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()
        return ended

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        if tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        with self._ending:
            self.loop.close()

    def _take(self) -> Call:
        call = self._ended.popleft()
        del self._calls[call]
        return call

    def _wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    def _begin(self, call: Call) -> None:
        call.began = time.perf_counter()
        if call.limit:
            self.loop.call_later(call.limit, self._time_out, call)

    async def _await(self, call: Call) -> None:
        self._begin(call)
        try:
            await call.function()
        except BaseException as error:
            self._end(call, error)
        else:
            self._end(call, None)

    def _work(self) -> None:
        try:
            while call := self._jobs.get():
                call.thread = threading.get_ident()
                error = None
                try:
                    if call.duration is None:  # it may have been stopped already
                        call.result = call.context.run(call.function)
                except BaseException as raised:
                    error = raised
                if not self._end(call, error):
                    return  # it was stopped, and the exception that stops it may still arrive
                self._idle_threads.release()
        except (TimedOut, KeyboardInterrupt):
            return

    def _end(self, call: Call, error: BaseException | None) -> bool:
        """Whether this ended the call. A call ends once, by itself or by being stopped."""
        with self._ending:
            if call.duration is not None or self.loop.is_closed():
                return False
            call.duration = time.perf_counter() - call.began
            late = call.limit and call.duration >= call.limit
            call.error = TimedOut(f"Timeout (>{call.limit}s)") if late else error
            self._ended.append(call)
            self.loop.call_soon_threadsafe(self._wake)
            return True

    def _time_out(self, call: Call) -> None:
        if call.duration is None:
            self._stop(call, TimedOut)

    def _stop(self, call: Call, reason: type[BaseException]) -> None:
        if not self._end(call, reason()):
            return
        if task := self._calls[call]:
            task.cancel()
        elif call.thread is not None:
            # A thread can't be killed. This is raised in it as soon as it stops waiting.
            thread = ctypes.c_ulong(call.thread)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(reason))
