"""The yardstick for transfers: a blocking TCP socket between two buffers that exist already.

Run alone it is the server, which prints its port and ends when stdin does.
"""

import socket
import struct
import sys
import threading

import numpy as np

HEADER = struct.Struct("<?Q")  # Whether it is an upload, and its size.


def receive(connection, into):
    view = memoryview(into).cast("B")
    while view:
        count = connection.recv_into(view, 0, socket.MSG_WAITALL)
        if count == 0:
            raise EOFError
        view = view[count:]


class Client:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def upload(self, array):
        self._socket.sendall(HEADER.pack(True, array.nbytes))
        self._socket.sendall(array)
        receive(self._socket, bytearray(1))

    def download(self, array):
        self._socket.sendall(HEADER.pack(False, array.nbytes))
        receive(self._socket, array)


def serve(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    header, buffer = bytearray(HEADER.size), np.ones(0, np.uint8)
    try:
        while True:
            receive(connection, header)
            is_upload, size = HEADER.unpack(header)
            if size != buffer.size:
                buffer = np.ones(size, np.uint8)
            if is_upload:
                receive(connection, buffer)
            connection.sendall(b"." if is_upload else buffer)
    except EOFError:
        connection.close()


def accept(listener):
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept, args=[listener], daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()
