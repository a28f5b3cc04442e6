"""The private server's entry point. It runs in Label Studio's environment, so it imports nothing of this package."""

import gc
import os
import socket
import sys
import threading
from typing import Any


def exit_with_parent() -> None:
    """Standard input closes however the parent ends, so no server is ever left behind."""
    sys.stdin.buffer.read()
    os._exit(0)


def stay_offline() -> None:
    """Label Studio fetches tips from the internet whatever its settings say, so only loopback resolves."""
    resolve = socket.getaddrinfo

    def loopback_only(host: Any, *arguments: Any, **options: Any) -> Any:
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(f"this private server does not contact {host}")
        return resolve(host, *arguments, **options)

    socket.getaddrinfo = loopback_only


if __name__ == "__main__":
    threading.Thread(target=exit_with_parent, daemon=True).start()
    stay_offline()
    gc.set_threshold(200_000)  # migrations and exports make millions of objects, and collecting often slows both

    from label_studio.server import main

    main()
