"""The `table` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would only set a flag that the command never looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["table", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
