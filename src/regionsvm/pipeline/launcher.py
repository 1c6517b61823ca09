"""What Snakemake runs for a job: `python -m regionsvm.pipeline.launcher LOG [FOLDER]`.

It hands the job to the run's fork server. Where there is none, as on a cluster's node, it does the
job itself. It imports little, so as to start in a few milliseconds.
"""

import os
import socket
import sys

from regionsvm.errors import ERROR_PREFIX

ADDRESS = "REGIONSVM_FORK_SERVER"


def launch(arguments: list[str]) -> int:
    if ADDRESS not in os.environ:
        from regionsvm.pipeline.worker import main

        return main(*arguments)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(f"\0{os.environ[ADDRESS]}")
        server.send(b"\0".join(map(os.fsencode, arguments)))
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
    os._exit(status)  # everything is written; unloading Numba would take another 0.1 s
