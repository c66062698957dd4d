"""Start one of MLflow's servers on a free loopback port."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import requests


@contextmanager
def server(command, health, log=None, **environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | environment
    process = subprocess.Popen(
        [*command, "--port", str(port)], env=environment, start_new_session=True, cwd="/", stdout=log, stderr=log
    )
    try:
        for _ in range(600):
            assert process.poll() is None
            try:
                requests.get(f"http://127.0.0.1:{port}/{health}", timeout=5).raise_for_status()
                break
            except requests.RequestException:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
