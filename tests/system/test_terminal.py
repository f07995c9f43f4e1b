"""The `table` command in a terminal: widths, colour, prompts and the SQL shell."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import unicodedata

from command import BINARY

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, *arguments, width=60, **environment):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
        environment = {"TERM": "xterm", **environment}
        self.process = subprocess.Popen([BINARY, *map(str, arguments)], env=environment, **ends)
        os.close(slave)

    def read(self, until=None):
        """Up to a text, or else to the end."""
        seen = b""
        while until is None or until.encode() not in seen:
            assert select.select([self.master], [], [], 60)[0], seen
            try:
                seen += os.read(self.master, 1 << 16)
            except OSError:
                assert until is None, seen
                self.process.wait()
                break
        return seen.decode()

    def type(self, keys, until=None):
        os.write(self.master, keys.encode())
        return self.read(until)


def widest(text):
    lines = ESCAPE.sub("", text).splitlines()
    return max(sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) for line in lines)


def test_every_command_fits_and_data_cannot_drive_the_terminal(on_disk):
    on_disk.sql(
        r"CREATE TABLE $t AS SELECT id, repeat('東京 ', 30) || '\u001b[2J' AS s FROM range(5)"
    )
    on_disk.sql("DELETE FROM $t WHERE id = 1")
    commands = ["read", "describe", "history", "files", "doctor", "optimize", "verify", "vacuum"]
    for command, *rest in [*([name] for name in commands), ["diff", 0, 1]]:
        shown = Terminal(command, on_disk.location, *rest, NO_COLOR="1").read()
        assert widest(shown) <= 60 and "\x1b[2J" not in shown and "\x1b[1m" not in shown, shown
    assert "just now" in Terminal("history", on_disk.location, width=140).read()
    assert "\x1b[31m" in Terminal("read", on_disk.location, "--columns", "ib").read()


def test_repair_asks_first(on_disk):
    on_disk.sql("CREATE TABLE $t AS SELECT 1 AS id")
    os.remove(f"{on_disk.location}/{on_disk.run('files', on_disk.location)[0]['path']}")
    for answer, status, files in [("\n", 1, 1), ("y\n", 0, 0)]:
        terminal = Terminal("repair", on_disk.location)
        assert "data file" in terminal.read("[y/N]")
        terminal.type(answer)
        assert (terminal.process.returncode, len(on_disk.run("files", on_disk.location))) == (
            status,
            files,
        )


def test_the_shell_completes_names_joins_lines_and_remembers(tmp_path):
    def shell():
        terminal = Terminal(
            "sql", "--warehouse", tmp_path, "--format", "csv", XDG_STATE_HOME=tmp_path
        )
        terminal.read("sql> ")
        return terminal

    terminal = shell()
    terminal.type(
        "CREATE TABLE orders AS SELECT 6 AS quantity;\rSELECT 1 + 1 AS n;\r", "n\r\n2\r\n\x1b"
    )
    terminal.type("FROM ord\t", "orders")
    terminal.type("\x01SELECT 7 * quan", "quan")
    terminal.type("\t AS n \x05\rLIMIT 1;\r", "n\r\n42\r\n\x1b")
    terminal.type("exit\r")
    assert "LIMIT 1" in shell().type("\x1b[A\r", "n\r\n42\r\n")
