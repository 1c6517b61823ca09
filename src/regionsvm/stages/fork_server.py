"""An optional process that imports the libraries once, and forks for each local job on Linux.

Importing NumPy, SciPy and Numba, and loading compiled code, takes longer than most jobs do. The
server ends with Snakemake, and a job ends with the command that asked for it, however these end.
"""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from regionsvm.process import use_one_core
from regionsvm.stages.__main__ import FORK_SERVER
from regionsvm.stages.worker import main

# None of these starts a thread, which a fork would lose.
_PRELOADED = (
    "regionsvm.stages.encode",
    "regionsvm.stages.train",
    "regionsvm.features.sift",
    "regionsvm.features.word_search",
    "regionsvm.models.latent_svm",
    "scipy.sparse",
    "maxflow",
)
_running: list[subprocess.Popen[bytes]] = []  # The server stops when its input is closed.


def start() -> None:
    """The server runs in the present folder, for as long as this process lives."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")  # This picks a free abstract address, which leaves no file behind.
        listener.listen(socket.SOMAXCONN)
        os.environ[FORK_SERVER] = listener.getsockname()[1:].decode()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        _running.append(
            subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
        )


def serve(listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    use_one_core()
    for module in _PRELOADED:
        import_module(module)
    waiting = [sys.stdin, listener]
    loads = _load_compiled_code()
    while True:
        # Compiled code is loaded only while no job waits.
        while not select.select(waiting, [], [], 0)[0] and next(loads, False):
            pass
        if sys.stdin in select.select(waiting, [], [])[0]:
            return
        with listener.accept()[0] as client:
            # Any user of the machine can reach an abstract address.
            peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.getuid() and not os.fork():
                try:
                    listener.close()
                    _work(client)
                finally:
                    os._exit(0)


def _load_compiled_code() -> Iterator[bool]:
    """Load the versions of our functions that Numba's cache has, and yield after each one."""
    modules = [module for name, module in sys.modules.items() if name.startswith("regionsvm.")]
    for function in [value for module in modules for value in vars(module).values()]:
        # A job reports a broken cache itself, if it needs that function.
        with suppress(Exception):
            dispatcher = function._dispatcher
            cache, machine = dispatcher._cache, dispatcher.targetctx.codegen()
            for key in cache._cache_file._load_index():
                if key == cache._index_key(key[0], machine):
                    dispatcher.compile(key[0])
                    yield True


def _work(client: socket.socket) -> None:
    def interrupt_when_abandoned() -> None:
        with suppress(OSError):
            client.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with client.makefile("rb") as stream:
        request = stream.read(int.from_bytes(stream.read(8)))
    threading.Thread(target=interrupt_when_abandoned, daemon=True).start()
    status = main([os.fsdecode(word) for word in request.split(b"\0")])
    sys.stderr.flush()
    client.send(bytes([status]))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
