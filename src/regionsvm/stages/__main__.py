"""What a rule runs: `python -m regionsvm.stages MODULE:FUNCTION --NAME=PATH… --settings=JSON`.

If the run has a fork server, the job is handed to it. This module imports little, so that doing so
takes only a few milliseconds.
"""

import os
import socket
import sys

from regionsvm.errors import ERROR_PREFIX

FORK_SERVER = "REGIONSVM_FORK_SERVER"


def launch(arguments: list[str]) -> int:
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(f"\0{os.environ[FORK_SERVER]}")
        except KeyError, OSError:
            from regionsvm.stages.worker import main

            return main(arguments)
        request = b"\0".join(map(os.fsencode, arguments))
        server.sendall(len(request).to_bytes(8) + request)
        if status := server.recv(1):
            return status[0]
    print(f"{ERROR_PREFIX}A job died, perhaps for lack of memory: {arguments[0]}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    try:
        status = launch(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    sys.stderr.flush()
    os._exit(status)  # Everything is written, and unloading Numba would take another 0.1 s.
