"""Runs the `table` binary that `LAKEBED_TABLE` names, with no store settings but a test's own."""

import json
import os
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

BINARY = os.environ.get("LAKEBED_TABLE", Path(__file__).parents[2] / "target/debug/table")


@dataclass(frozen=True)
class Table:
    location: str
    environment: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"delta.`{self.location}`"

    def with_environment(self, **variables):
        return replace(self, environment={**self.environment, **variables})

    def start(self, *arguments, under=(), **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **settings}
        command = [*under, BINARY, *map(str, arguments), "--format", "json"]
        environment = {"PATH": os.environ["PATH"], **self.environment}
        return subprocess.Popen(command, env=environment, text=True, **pipes)

    def start_script(self, statements, file, **settings):
        """It prints a line for each statement once that is committed."""
        file.write_text(";\n".join(statements).replace("$t", self.name))
        return self.start("sql", "-f", file, **settings)

    def run(self, *arguments, **settings):
        process = self.start(*arguments, **settings)
        output, errors = process.communicate()
        assert (process.returncode, errors) == (0, "")
        return [json.loads(line) for line in output.splitlines()]

    def sql(self, script):
        """The rows of all its statements, as tuples."""
        return [tuple(row.values()) for row in self.run("sql", script.replace("$t", self.name))]

    def refusal(self, *arguments, **settings):
        process = self.start(*(str(a).replace("$t", self.name) for a in arguments), **settings)
        _, errors = process.communicate()
        assert process.returncode == 1 and "panicked" not in errors, errors
        return errors
