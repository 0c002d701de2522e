"""The yardstick for transfers: a blocking TCP socket between two buffers.

Run alone it is the server, which prints its port and ends when stdin does. Given the files of a
certificate and its key, it uses TLS.
"""

import socket
import ssl
import struct
import sys
import threading

import numpy as np

HEADER = struct.Struct("<??Q")  # Whether it is an upload, whether to a new buffer, and its size.


def receive(connection, into):
    view = memoryview(into).cast("B")
    while view:
        flags = 0 if isinstance(connection, ssl.SSLSocket) else socket.MSG_WAITALL
        count = connection.recv_into(view, len(view), flags)
        if count == 0:
            raise EOFError
        view = view[count:]


class Client:
    def __init__(self, port, authority=None):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if authority:
            context = ssl.create_default_context(cafile=authority)
            self._socket = context.wrap_socket(self._socket, server_hostname="localhost")

    def upload(self, array, new=False):
        self._socket.sendall(HEADER.pack(True, new, array.nbytes))
        self._socket.sendall(array)
        receive(self._socket, bytearray(1))

    def download(self, array):
        self._socket.sendall(HEADER.pack(False, False, array.nbytes))
        receive(self._socket, array)


def serve(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.argv[1:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[1:])
        connection = context.wrap_socket(connection, server_side=True)
    header, buffer = bytearray(HEADER.size), np.ones(0, np.uint8)
    try:
        while True:
            receive(connection, header)
            is_upload, is_new, size = HEADER.unpack(header)
            if size != buffer.size:
                buffer = np.ones(size, np.uint8)
            if is_upload:
                receive(connection, np.empty(size, np.uint8) if is_new else buffer)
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
