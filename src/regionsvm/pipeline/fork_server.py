"""A process that imports the libraries once, and forks for each job of a local run on Linux.

Importing NumPy, SciPy and Numba takes longer than most jobs do. The server ends with Snakemake, and
a job with the launcher that asked for it, however these end.
"""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module

from regionsvm.pipeline.launcher import ADDRESS
from regionsvm.pipeline.worker import main
from regionsvm.process import use_one_core

_PRELOADED = ("data.images", "regions.graph", "models.latent_svm", "models.linear_svm")


def start() -> subprocess.Popen[bytes]:
    """The server runs in the present folder, for as long as the result is kept."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("")  # a free abstract address, which leaves no file behind
        listener.listen(socket.SOMAXCONN)
        os.environ[ADDRESS] = listener.getsockname()[1:].decode()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])


def serve(listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _preload()
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as launcher:
            # Any user of the machine can reach an abstract address.
            peer = launcher.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.getuid() and not os.fork():
                try:
                    listener.close()
                    _work(launcher)
                finally:
                    os._exit(0)


def _preload() -> None:
    use_one_core()
    import numpy as np

    from regionsvm.models.rows import squared_norms

    for module in _PRELOADED:
        import_module(f"regionsvm.{module}")
    squared_norms(np.zeros((1, 1), np.float32), np.arange(1))  # Numba sets up at its first call


def _work(launcher: socket.socket) -> None:
    def interrupt_when_abandoned() -> None:
        with suppress(OSError):
            launcher.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = launcher.recv(1 << 16).split(b"\0")
    threading.Thread(target=interrupt_when_abandoned, daemon=True).start()
    status = main(*map(os.fsdecode, arguments))
    sys.stderr.flush()
    launcher.send(bytes([status]))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
