"""What the kernel alone takes to move a file over loopback, with no look at the bytes."""

import os
import socket
import ssl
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


def _discard(listener, context):
    with listener.accept()[0] as plain, context.wrap_socket(plain) if context else plain as peer:
        block = bytearray(BLOCK)
        while peer.recv_into(block):
            pass


def fanning_cpu_per_gb(size, count, certificate=None):
    """Write one buffer to so many sockets in turn. A (cert, key) pair makes them TLS."""
    ours = theirs = None
    if certificate:
        ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ours.load_cert_chain(*certificate)
        theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        theirs.check_hostname, theirs.verify_mode = False, ssl.CERT_NONE
    with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor(count) as threads:
        senders = []
        for _ in range(count):
            threads.submit(_discard, listener, theirs)
            plain = socket.create_connection(listener.getsockname())
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            senders.append(ours.wrap_socket(plain, server_side=True) if ours else plain)
        block, turns, began = bytes(BLOCK), max(size // BLOCK, 1), time.thread_time()
        for turn in range(turns):
            senders[turn % count].sendall(block)
        seconds = time.thread_time() - began
        for sender in senders:
            sender.close()
    return seconds / (turns * BLOCK / GB)
