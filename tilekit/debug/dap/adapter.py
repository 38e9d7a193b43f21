"""The life of a debug adapter: configuration, running the script, and moving while it is stopped.

The script runs on the main thread. A second thread reads requests. It answers those that make sense at any time, and
queues the others for the main thread, which takes them while a session is stopped.
"""

from __future__ import annotations

import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tilekit.debug.console.commands import Console
from tilekit.debug.console.reports import heading
from tilekit.debug.dap.inspection import Inspection
from tilekit.debug.dap.settings import CAPABILITIES, Settings, driver_for
from tilekit.debug.dap.transport import Message, Transport
from tilekit.debug.driver import Driver, Quit
from tilekit.debug.engine.stops import Stop
from tilekit.debug.errors import DebugError
from tilekit.debug.session import Session
from tilekit.errors import TilekitError

Handler = Callable[[Message], Message | None]
_REASONS = {
    "finding": "exception",
    "nan": "exception",
    "fault": "exception",
    "write": "data breakpoint",
    "end": "step",
    "failure": "exception",
}
_SECONDS_TO_END = 1.0  # that the script is given to unwind once the client has gone


@dataclass(frozen=True)
class _Place:
    session: Session
    stop: Stop
    program: tuple[int, ...]

    @classmethod
    def of(cls, console: Console) -> _Place:
        return cls(console.session, console.session.stop, console.session.program)

    def is_left(self, console: Console) -> bool:
        now = console.session
        return console.is_leaving or now is not self.session or now.stop is not self.stop or now.program != self.program


class Adapter:
    def __init__(self, transport: Transport, flush_output: Callable[[], None]) -> None:
        self.transport, self._flush_output = transport, flush_output
        self.settings = Settings()
        self.driver: Driver | None = None
        self._configured = False
        self._may_start = threading.Event()
        self._queued: queue.Queue[Message | None] = queue.Queue()  # None: the client has gone
        self._is_stopped = False
        self._console: Console | None = None

    def serve(self) -> None:
        threading.Thread(target=self._read_requests, daemon=True).start()
        self._may_start.wait()
        if self.driver is not None and self._configured:
            status = self._run(self.driver)
            self._flush_output()
            self.transport.event("exited", exitCode=status)
            self.transport.event("terminated")
        while (request := self._queued.get()) is not None:
            self.transport.refuse(request, "the program has ended")

    def _run(self, driver: Driver) -> int:
        try:
            return driver.run(self._while_stopped)
        except TilekitError as error:
            print(error.for_terminal(), file=sys.stderr)
            return 1

    def _read_requests(self) -> None:
        handlers: dict[str, Handler] = {
            "initialize": self._initialize,
            "launch": self._accept_launch,
            "configurationDone": lambda _: None,
            "pause": self._pause,
            **self.settings.handlers(),
        }
        for request in self.transport.messages():
            command = request.get("command")
            if request.get("type", "request") != "request" or not isinstance(command, str):
                continue
            if command in ("disconnect", "terminate"):
                self.transport.respond(request)
                break
            if command in handlers:
                if self._answer(request, handlers[command]):
                    self._after(command)
            elif self._is_stopped:
                self._queued.put(request)
            else:
                self._answer(request, _while_running(command))
        self._end()

    def _after(self, command: str) -> None:
        """Clients differ in whether they send `launch` before or after their breakpoints."""
        if command == "initialize":
            self.transport.event("initialized")
        self._configured |= command == "configurationDone"
        if self._configured and self.driver is not None:
            self._may_start.set()

    def _end(self) -> None:
        if self.driver is not None:
            self.driver.is_detached = True
            self._pause({})
        self._queued.put(None)
        self._queued.put(None)
        self._may_start.set()
        time.sleep(_SECONDS_TO_END)
        # The script is busy with something else, or has left a thread or a process that Python would wait for.
        if threading.main_thread().is_alive():
            self.transport.event("terminated")
        os._exit(0)

    def _answer(self, request: Message, handler: Handler) -> bool:
        arguments = request.get("arguments") or {}
        try:
            self.transport.respond(request, handler(arguments))
        except TilekitError as error:
            self.transport.refuse(request, str(error))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            lacking = f"it needs {error}" if isinstance(error, KeyError) else str(error)
            self.transport.refuse(request, f"cannot understand this `{request['command']}` request: {lacking}")
        else:
            return True
        return False

    def _initialize(self, arguments: Message) -> Message:
        self.settings.first_line = int(arguments.get("linesStartAt1") is not False)
        self.settings.first_column = int(arguments.get("columnsStartAt1") is not False)
        self.settings.sources.uses_uris = arguments.get("pathFormat") == "uri"
        return CAPABILITIES

    def _accept_launch(self, arguments: Message) -> None:
        if self.driver is not None:
            raise DebugError("this adapter has been given a program already")
        driver = driver_for(arguments, self.settings)
        driver.on_start = self._on_start
        self.driver, self._console = driver, Console(driver)

    def _on_start(self, session: Session) -> None:
        for note in session.launch.notes:
            self.transport.event("output", category="console", output=f"{note}\n")

    def _pause(self, _: Message) -> None:
        if self.driver is not None and not self._is_stopped:
            self.driver.pause()
        elif self.driver is not None and (session := self.driver.session):
            session.interrupt()

    def _while_stopped(self, session: Session) -> None:
        console = self._console
        assert console is not None and self.driver is not None
        console.attach(session)
        inspection = self._report_stop(console)
        while not console.is_leaving and not (console.session is session and session.stop.is_final):
            request = self._queued.get()
            if request is None:
                raise Quit
            before = _Place.of(console)
            if move := _move_for(request, console.session):
                if _arguments_of(request).get("threadId") != _stopped_thread(console.session):
                    self._report_running()  # a step ends only its own thread's stop
                self.transport.respond(request, {"allThreadsContinued": True})
                console.frame = 0
                # After a failure, to continue is to let the script end.
                console.is_leaving = (
                    request["command"] == "continue" and session.stop.reason == "failure" and console.session is session
                )
                if not console.is_leaving:
                    move()
                _leave_ended_replay(console, session)
            else:
                self._answer(request, partial(self._inspect, inspection, request["command"], session))
            if before.is_left(console) and not console.is_leaving and not console.session.stop.is_final:
                inspection = self._report_stop(console)
        self._is_stopped = False
        self._refuse_queued()

    def _inspect(self, inspection: Inspection, command: str, session: Session, arguments: Message) -> Message | None:
        """Some of these requests move too, such as a switch of program, and the client cannot know that."""
        console = inspection.console
        before = _Place.of(console)
        try:
            return inspection.handler(command)(arguments)
        finally:
            _leave_ended_replay(console, session)
            if before.is_left(console):
                self._report_running()

    def _report_running(self) -> None:
        """A response must come between this and the next `stopped`.

        VS Code describes a stop until it hears of its end. It takes adjacent events in one go, and acts on `continued`
        last, so it would forget the new stop with the old one.
        """
        self.transport.event("continued", threadId=1, allThreadsContinued=True)

    def _refuse_queued(self) -> None:
        while not self._queued.empty():
            request = self._queued.get()
            if request is None:
                raise Quit
            self._answer(request, _while_running(request["command"]))

    def _report_stop(self, console: Console) -> Inspection:
        session = console.session
        stop = session.stop
        self._flush_output()
        if stop.finding is not None:
            self.transport.event("output", category="stderr", output=f"{stop.finding.as_diagnostic().render()}\n")
        if stop.reason == "failure":
            self.transport.event("output", category="console", output=f"{console.status()}\n")
        body: dict[str, Any] = {
            "reason": _REASONS.get(stop.reason, stop.reason),
            "description": stop.message.partition("\n")[0] or heading(session).replace("`", ""),
            "text": stop.message,
            "threadId": _stopped_thread(session),
            "allThreadsStopped": True,
            "hitBreakpointIds": [stop.breakpoint.number] if stop.breakpoint else [],
        }
        self._is_stopped = True
        self.transport.event("stopped", **body)
        return Inspection(console, self.settings)


def _leave_ended_replay(console: Console, session: Session) -> None:
    if console.session is not session and console.session.stop.is_final:
        console.enter(session)


def _stopped_thread(session: Session) -> int:
    return session.cursor.stepper.thread + 1


def _arguments_of(request: Message) -> Message:
    arguments = request.get("arguments")
    return arguments if isinstance(arguments, dict) else {}


def _move_for(request: Message, session: Session) -> Callable[[], Stop] | None:
    arguments = _arguments_of(request)
    by_op, thread = arguments.get("granularity") == "instruction", arguments.get("threadId")
    task = thread - 1 if isinstance(thread, int) and thread > 1 else None
    backwards: dict[str, Callable[[], Stop]] = {
        "stepBack": session.step_back_op if by_op else partial(session.step_back, task=task),
        "reverseContinue": session.resume_backwards,
        "restartFrame": session.restart,
    }
    forwards: dict[str, Callable[[], Stop]] = {
        "continue": session.resume,
        "next": session.step_op if by_op else partial(session.step_over, task),
        "stepIn": session.step_op if by_op else partial(session.step_into, task),
        "stepOut": partial(session.step_out, task),
    }
    command = request.get("command", "")
    if command in forwards:
        return session.resume if session.stop.reason in ("end", "fault") else forwards[command]
    return backwards.get(command)


def _while_running(command: str) -> Handler:
    def handle(_: Message) -> Message:
        if command != "threads":
            raise DebugError("no kernel is stopped just now")
        return {"threads": [{"id": 1, "name": "script"}]}

    return handle
