"""An IPython extension that ends a kernel and its child processes when the command is killed.

ipykernel's own parent poller leaves the kernel's children running, and can miss a parent that
exits while the kernel starts.
"""

import os
import threading
import time
from contextlib import suppress

import psutil

COMMAND_PID_VARIABLE = "OMICSREPRO_COMMAND_PID"
# parent_handle=0 disables ipykernel's poller, which could exit first.
KERNEL_ARGUMENTS = [f"--IPKernelApp.extra_extensions={__name__}", "--IPKernelApp.parent_handle=0"]
_POLL_INTERVAL_SECONDS = 0.5


def load_ipython_extension(shell: object) -> None:
    """Start the watchdog thread. IPython calls this with its ``shell``."""
    command_pid = int(os.environ[COMMAND_PID_VARIABLE])
    threading.Thread(target=_exit_with_command, args=(command_pid,), daemon=True).start()


def _exit_with_command(command_pid: int) -> None:
    kernel = psutil.Process()
    while command_pid in [ancestor.pid for ancestor in kernel.parents()]:
        time.sleep(_POLL_INTERVAL_SECONDS)
    for child in kernel.children(recursive=True):
        with suppress(psutil.Error):
            child.terminate()  # Resource trackers ignore SIGTERM, clean up, and then exit.
    os._exit(1)
