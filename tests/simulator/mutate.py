#!/usr/bin/env python3
"""Shows that the simulator can fail: takes each safeguard out of a copy of the source in turn, and
runs histories until one breaks. Arguments choose safeguards by a word of their names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFLICT, PUBLISH = "src/commit/conflict.rs", "src/commit/publish.rs"
# Each safeguard's file, a text that occurs once in it, and what switches the safeguard off.
SAFEGUARDS = {
    "rule 1, a changed definition": (CONFLICT, "if winner.redefine()", "if false"),
    "rule 2, the same application": (CONFLICT, "*id == txn.app_id", "*id == txn.app_id && false"),
    "rule 2, the same domain": (
        CONFLICT,
        "d.domain == own.domain",
        "d.domain == own.domain && false",
    ),
    "rule 3, a removed file": (CONFLICT, "paths.find(|path| ", "paths.find(|path| false && "),
    "rule 3, the start of row tracking": (CONFLICT, "if starts_tracking(staged)", "if false"),
    "rule 4, a vector's file removed": (CONFLICT, "if removed.contains(&*path)", "if false"),
    "rule 5, deleted rows": (CONFLICT, '("removed", deleted)', '("removed", Vec::new())'),
    "rule 5, inserted rows": (CONFLICT, '("added", inserted)', '("added", Vec::new())'),
    "the union of vectors": (CONFLICT, "verdict = Verdict::NeedsNewVectors", "{}"),
    "reading a commit back": (PUBLISH, "!= actions.info.get(COMMIT_ID)", "!= None"),
    "the age of a look": (PUBLISH, "> MAX_AGE_MS", "> i64::MAX"),
    "vacuum's fence": (
        "src/commit/fence.rs",
        "Fence::of(head) else",
        "Fence::of(head).filter(|_| false) else",
    ),
    "vacuum's second look": ("src/admin/vacuum.rs", "> table.version() + 1", "> u64::MAX - 1"),
    "optimize's outdated groups": (
        "src/ops/optimize/statement.rs",
        "all(is_unchanged)",
        "any(is_unchanged)",
    ),
    "an abandoned append's look": ("src/commit/group.rs", "any(|file| ", "any(|file| false && "),
    "the second look": ("src/commit/run.rs", "> STALE_AFTER_MS", "> i64::MAX"),
}


def main():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    copy, survivors = target / "mutant", []
    ignored = shutil.ignore_patterns("target", ".git", "fuzz")
    shutil.copytree(ROOT, copy, ignore=ignored, dirs_exist_ok=True, copy_function=shutil.copy)
    environment = {"LAKEBED_SEEDS": "0..5000", **os.environ, "CARGO_TARGET_DIR": str(target)}
    for name, (file, text, mutant) in SAFEGUARDS.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        source = (ROOT / file).read_text()
        assert source.count(text) == 1, f"{file} no longer has '{text}' once"
        (copy / file).write_text(source.replace(text, mutant))
        command = ["cargo", "test", "--test", "simulator", "every_history"]
        run = subprocess.run(
            command, cwd=copy, env=environment, capture_output=True, text=True, check=False
        )
        (copy / file).write_text(source)
        seed = re.search(r"LAKEBED_SEEDS=(\d+)", run.stdout + run.stderr)
        assert seed or run.returncode == 0, run.stderr
        print(f"{name}: {f'caught by seed {seed[1]}' if seed else 'NOT CAUGHT'}", flush=True)
        survivors += [] if seed else [name]
    sys.exit(bool(survivors))


main()
