"""The entry point of the wheel's `catamount` command. It is outside the package to avoid NumPy."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these signals, and the executable would inherit that disposition.
    for signal_number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(f"{__file__.rpartition('/')[0]}/catamount/bin/catamount", sys.argv)
