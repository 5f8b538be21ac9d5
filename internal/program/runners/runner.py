"""Runs one program in CPython. protocol.go describes the descriptors and frames."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import json
import math
import os
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from types import FrameType, ModuleType

FILENAME = "program"
THREAD_STACK_BYTES = 2 << 20  # stacks count against the memory limit
SUBPROCESS_PATIENCE_SECONDS = 1  # for one that has just been told to end
# Files that are whole only once they are closed, by module and class.
ARCHIVES = {"zipfile": "ZipFile", "gzip": "GzipFile", "bz2": "BZ2File", "lzma": "LZMAFile", "shelve": "Shelf"}


class ToolError(Exception):
    """A tool call failed; the message is the tool's own text."""


def find_loss(value: object, above: set[int]) -> tuple[str, str] | None:
    """Says where JSON would lose something of a value, and what."""
    if isinstance(value, float) and not math.isfinite(value):
        return "", str(value)
    if value is None or isinstance(value, (str, int, float)):
        return None
    if id(value) in above:
        return "", "a cycle"
    parts: Iterable[tuple[object, object]]
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            return "", "a dict with keys that are not strings"
        parts = value.items()
    elif isinstance(value, (list, tuple)):
        parts = enumerate(value)
    else:
        return "", f"an instance of {type(value).__name__}"
    above.add(id(value))
    for key, inner in parts:
        if loss := find_loss(inner, above):
            return f"[{key!r}]{loss[0]}", loss[1]
    above.remove(id(value))
    return None


def innermost_line(frames: Iterable[tuple[FrameType, int]]) -> int:
    """Picks the program's own line from frames listed innermost first."""
    return next((line for frame, line in frames if frame.f_code.co_filename == FILENAME), 0)


class Channel:
    """The connection to the host. Any thread may call."""

    def __init__(self, marker: str, chunk_bytes: int) -> None:
        self.marker = marker.encode()
        self.chunk_bytes = chunk_bytes
        self.input = os.fdopen(3, "rb")
        self.output = os.dup(1)  # the program may close or redirect its own
        self.lock = threading.Lock()
        self.pid = os.getpid()
        self.last_id = 0
        self.waiting: dict[int, SimpleQueue[bytes]] = {}

    def send(self, message: dict[str, object], last: bytes = b".") -> None:
        text = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
        data = text.encode(errors="backslashreplace")
        for start in range(0, len(data), self.chunk_bytes):
            end = start + self.chunk_bytes
            flag = b"+" if end < len(data) else last
            os.write(self.output, self.marker + flag + data[start:end] + b"\n")

    def call(self, name: str, args: object) -> object:
        if os.getpid() != self.pid:
            raise ToolError(f"{name}: only the program's own process can call tools; use threads instead")
        if loss := find_loss(args, set()):
            raise ToolError(f"{name}: arguments{loss[0]} is {loss[1]}, which is not JSON")
        answer: SimpleQueue[bytes] = SimpleQueue()
        with self.lock:
            self.last_id += 1
            self.waiting[self.last_id] = answer
            self.send({"type": "call", "id": self.last_id, "waiting": len(self.waiting), "name": name, "args": args})
        reply = json.loads(answer.get())
        if "error" in reply:
            raise ToolError(reply["error"]["message"])
        return reply.get("value")

    def deliver_replies(self) -> None:
        for line in self.input:
            self.waiting.pop(json.loads(line)["id"]).put(line)


class Tools:
    """tools.name(dict), tools.name(key=value) or tools["odd-name"](dict)."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __getitem__(self, name: str) -> Callable[..., object]:
        def call(args: object = None, /, **keywords: object) -> object:
            if isinstance(args, dict):
                args = {**args, **keywords}
            return self._channel.call(name, keywords if args is None else args)

        return call

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


def watch(channel: Channel, grace_ms: int) -> None:
    """Reports where the program is once the host lets go, then ends the group."""
    os.read(4, 1)
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    failure = {"kind": "timeout", "line": innermost_line(traceback.walk_stack(frame))}
    try:
        channel.send({"type": "done", "broken": True, "failure": failure}, last=b"!")
        time.sleep(grace_ms / 1000)
    finally:
        os.kill(0, signal.SIGKILL)


def describe(error: BaseException) -> dict[str, object]:
    line = innermost_line(reversed(list(traceback.walk_tb(error.__traceback__))))
    kind, message = "exception", f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError):
        kind, message = "worker-exit", "out of memory"
    elif isinstance(error, SyntaxError) and error.filename == FILENAME:
        line, message = error.lineno or 0, f"SyntaxError: {error.msg}"
        if "'return'" in message:
            message += "; set the variable result instead"
    return {"kind": kind, "message": message, "line": line}


def execute(code: str, scope: dict[str, object]) -> dict[str, object] | None:
    """Runs the program's body, and returns its failure if it has one."""
    try:
        try:
            exec(compile(code, FILENAME, "exec", dont_inherit=True), scope)
        except SystemExit as leaving:
            if isinstance(leaving.code, int) and leaving.code != 0:
                os._exit(leaving.code)
            if leaving.code:
                raise
        return None
    except BaseException as error:
        if isinstance(error, MemoryError):
            scope.clear()  # describing it needs memory too
        return describe(error)


def conclude(result: object, failure: dict[str, object] | None) -> dict[str, object]:
    try:
        flush_files()
        close_archives()
        if failure:
            return {"failure": failure}
        name_subprocesses()
        if loss := find_loss(result, set()):
            return {"failure": {"kind": "invalid-output", "message": f"result{loss[0]} is {loss[1]}; use plain JSON"}}
    except Exception as error:
        return {"failure": failure or describe(error)}
    return {"value": result}


def flush_files() -> None:
    """Writes out what files that were left open still hold, since the process ends by a kill."""
    for file in gc.get_objects():
        if issubclass(type(file), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(ValueError, BrokenPipeError):  # it is closed, here or at the other end
                file.flush()


def close_archives() -> None:
    """Finishes the compressed files and shelves that were left open, as Python's own exit would."""
    kinds = tuple(kind for module, name in ARCHIVES.items() if (kind := getattr(sys.modules.get(module), name, None)))
    archives = [file for file in gc.get_objects() if issubclass(type(file), kinds)]
    for archive in archives:
        with contextlib.suppress(ValueError, AttributeError):  # the file beneath is closed, or never opened
            archive.close()
    if archives:
        flush_files()


def name_subprocesses() -> None:
    """Tells of those that end with the program. Waiting would hang on a server, or on a library's helper."""
    subprocess = sys.modules.get("subprocess")
    if subprocess is None:
        return
    deadline = time.monotonic() + SUBPROCESS_PATIENCE_SECONDS
    for process in gc.get_objects():
        if issubclass(type(process), subprocess.Popen) and getattr(process, "pid", None):
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ValueError):  # the program has closed its output
                    print(f"The subprocess {process.args!r:.200} still ran as the program ended, and was stopped; wait() for it if its work is needed.")


def main() -> None:
    settings = json.loads(os.environ.pop("PI_DSH_PROGRAM"))
    if settings["mark"]:
        os.environ[settings["mark"]] = "1"
    for descriptor in (3, 4):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > settings["memoryBytes"]:
            resource.setrlimit(resource.RLIMIT_DATA, (settings["memoryBytes"], hard))
    threading.stack_size(THREAD_STACK_BYTES)
    sys.stderr = sys.stdout
    sys.path.insert(0, "")  # only now, so that no workspace file stands in for our own imports

    channel = Channel(settings["marker"], settings["chunkBytes"])
    code = json.loads(channel.input.readline())["code"]
    watcher = threading.Thread(target=watch, args=(channel, settings["graceMs"]), daemon=True)
    watcher.start()
    threading.Thread(target=channel.deliver_replies, daemon=True).start()
    # unittest, doctest and pickle look for what the program defines in the main module.
    sys.modules["__main__"] = ModuleType("__main__")
    scope: dict[str, object] = vars(sys.modules["__main__"])
    scope.update(tools=Tools(channel), ToolError=ToolError)

    def finish(failure: dict[str, object] | None = None) -> None:
        ending = conclude(scope.get("result"), failure)
        with channel.lock:
            channel.send({"type": "done", "waiting": len(channel.waiting), **ending})
        watcher.join()

    def fail_for_thread(thrown: threading.ExceptHookArgs) -> None:
        if isinstance(thrown.exc_value, Exception):
            finish(describe(thrown.exc_value))

    threading.excepthook = fail_for_thread
    # Python gets there once it has waited for the program's threads and run its exit handlers.
    atexit.register(finish)
    if failure := execute(code, scope):
        finish(failure)
    with channel.lock:
        channel.send({"type": "returned"})


if __name__ == "__main__":
    main()
