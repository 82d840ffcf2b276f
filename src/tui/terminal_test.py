"""What the dashboard does to a real pseudo-terminal, and what a real shell makes of its sample command."""

import fcntl
import json
import os
import re
import resource
import select
import signal
import struct
import subprocess
import termios
import time

import pytest

COLOUR = re.compile(rb"\x1b\[(\d+;)*(3\d|4\d|9\d|10\d)(;\d+)*m")


class Session:
    """A program that leads a session of its own on a new pseudo-terminal."""

    def __init__(self, command, **env):
        self.master, self.slave = os.openpty()
        self.resize(80, 24)
        self.modes = termios.tcgetattr(self.slave)
        self.output = b""
        self.seen = 0

        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            for number in (signal.SIGQUIT, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)

        self.process = subprocess.Popen(
            command,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={"PATH": os.environ["PATH"], "TERM": "xterm-256color", **env},
            start_new_session=True,
            preexec_fn=take_terminal,
        )

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        deadline = time.monotonic() + 30
        while (at := self.output.find(text.encode(), self.seen)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.output[self.seen :]!r}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.output += os.read(self.master, 65536)
        self.seen = at + len(text.encode())

    def expect_restored(self, status):
        self.expect("\x1b[?1049l")
        assert self.process.wait(30) == status
        assert termios.tcgetattr(self.slave) == self.modes
        modes = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", self.output))
        assert modes == {b"1049": b"l", b"25": b"h", b"7": b"h", b"2004": b"l", b"2026": b"l"}


@pytest.fixture
def tool(programs):
    return programs / "stand_in_dashboard_tool"


@pytest.fixture
def start():
    sessions = []

    def run(*command, **env):
        sessions.append(Session(command, **env))
        return sessions[-1]

    yield run
    for session in sessions:
        session.process.kill()
        session.process.wait()
        os.close(session.slave)
        if session.master is not None:
            os.close(session.master)


@pytest.mark.parametrize(
    ("keys", "status"), [("q", 0), ("\x03", 0), ("6q\x03", 0), ("6throw\r", 1), ("\x1c", -signal.SIGQUIT)]
)
def test_leaving_restores_the_terminal(start, tool, keys, status):
    session = start(tool, "busy")
    session.expect("Serving at")
    assert termios.tcgetattr(session.slave) != session.modes
    session.type(keys)
    session.expect_restored(status)


@pytest.mark.parametrize("crash", [signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS])
def test_a_crash_restores_the_terminal_and_stays_a_crash(start, tool, crash):
    session = start(tool, "busy")
    session.expect("Serving at")
    session.process.send_signal(crash)
    session.expect_restored(-crash)


def test_suspending_hands_the_terminal_to_the_shell_and_takes_it_back(start, tool):
    session = start("bash", "--norc", "--noprofile", "+o", "history", "-i")
    session.type(f"'{tool}' busy\r")
    session.expect("Serving at")
    session.type("\x1a")
    session.expect("\x1b[?1049l")
    session.expect("Stopped")
    session.type("bg; sleep 0.6; jobs\r")
    session.expect("Running")
    assert session.output.count(b"\x1b[?1049h") == 1
    session.type("fg; echo status $?\r")
    session.expect("\x1b[?1049h")
    session.expect("Serving at")
    session.type("q")
    session.expect("status 0")


def test_it_ends_when_the_terminal_hangs_up_without_a_signal(start, tool):
    session = start(tool, "busy")
    session.expect("Serving at")
    os.close(session.master)
    session.master = None
    assert session.process.wait(30) == 0


def test_it_follows_a_resize(start, tool):
    session = start(tool, "busy")
    session.expect("\x1b[24;1H")
    assert b"\x1b[25;1H" not in session.output
    session.resize(200, 60)
    session.expect("\x1b[60;1H")


@pytest.mark.parametrize(("value", "coloured"), [("1", False), ("", True)])
def test_no_color(start, tool, value, coloured):
    session = start(tool, "overloaded", NO_COLOR=value)
    for key, title in zip(
        "123456\t", ["Serving at", "Queue", "Cache hits", "audit", "on disk", "Enter", "Suspend"], strict=True
    ):
        session.type(key)
        session.expect(title)
    assert bool(COLOUR.search(session.output)) == coloured


def test_it_tells_of_a_lost_server_and_recovers(start, tool, tmp_path):
    session = start(tool, "busy", tmp_path / "lost")
    session.expect("serving")
    (tmp_path / "lost").touch()
    session.expect("Lost the server at http://127.0.0.1:8080 since")
    (tmp_path / "lost").unlink()
    session.expect("serving")


def test_a_dumb_terminal_gets_no_dashboard(start, tool):
    assert start(tool, "busy", TERM="dumb").process.wait(30) == 2


@pytest.mark.parametrize("width", [24, 61, 80, 200])
@pytest.mark.parametrize(
    "name", ["org/model", 'it\'s "$(echo no)" `echo no` \\ !! \n\x1b[2J', "模型 🦙 é" * 9, "long-name/" * 30, ""]
)
def test_a_shell_passes_the_sample_commands_name_on_as_text(tool, name, width):
    command = subprocess.run([tool, "command", str(width)], input=name.encode(), capture_output=True, check=True).stdout
    assert all(re.fullmatch(rb"[ -~]{1,%d}" % width, line) for line in command.splitlines())
    echo = b"curl() { printf '%s\\0' \"$@\"; }\n"
    arguments = subprocess.run(["sh"], input=echo + command, capture_output=True, check=True).stdout.split(b"\0")
    url, *flags, body, _ = arguments
    assert url == b"http://[::1]:8080/v1/chat/completions"
    assert flags == [b"-H", b"Content-Type: application/json", b"-d"]
    assert json.loads(body) == {"model": name, "max_tokens": 64, "messages": [{"role": "user", "content": "Hello"}]}
