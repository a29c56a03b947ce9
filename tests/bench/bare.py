"""What the kernel alone takes to move a file over loopback, with no look at the bytes."""

import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import HOST

from .frame import GB

BLOCK = 256 * 1024


def _cpu_per_gb(read_into, write, finish):
    began, total = time.thread_time(), 0
    block = memoryview(bytearray(BLOCK))
    while size := read_into(block):
        write(block[:size])
        total += size
    finish()
    return (time.thread_time() - began) / (total / GB)


def _transfer(path, write, finish):
    with socket.create_server((HOST, 0)) as listener, \
            socket.create_connection(listener.getsockname()) as sender, \
            listener.accept()[0] as receiver, \
            open(path, "rb", buffering=0) as file, ThreadPoolExecutor() as threads:
        receiving = threads.submit(_cpu_per_gb, receiver.recv_into, write, finish)
        sending = _cpu_per_gb(file.readinto, sender.sendall,
                              lambda: sender.shutdown(socket.SHUT_WR))
        return sending, receiving.result()


def sending_cpu_per_gb(path):
    """Read the file and write it to a socket."""
    return _transfer(path, lambda _: None, lambda: None)[0]


def storing_cpu_per_gb(path):
    """Read it from a socket, write it to another file and sync that."""
    with tempfile.TemporaryFile(buffering=0) as copy:
        return _transfer(path, copy.write, lambda: os.fdatasync(copy.fileno()))[1]
