"""A relay on loopback that stands for a distant link: it delays, caps the rate and counts bytes.

Run as `relay.py PORT ROUND_TRIP_SECONDS BYTES_PER_SECOND`. It prints its own port, answers each
line on stdin with the bytes that it has carried, and ends when stdin does.
"""

import contextlib
import queue
import socket
import sys
import threading
import time

PIECE = 256 << 10
carried = [0]


def sleep_until(moment):
    time.sleep(max(0.0, moment - time.monotonic()))


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def deliver(in_flight, sink):
    with contextlib.suppress(OSError):
        while (item := in_flight.get()) is not None:
            sleep_until(item[0])
            sink.sendall(item[1])
        sink.shutdown(socket.SHUT_WR)


def carry(source, sink, delay, rate):
    in_flight = queue.SimpleQueue()
    spawn(deliver, in_flight, sink)
    link_free = 0.0
    with contextlib.suppress(OSError):
        while piece := source.recv(PIECE):
            carried[0] += len(piece)
            link_free = max(link_free, time.monotonic()) + len(piece) / rate
            in_flight.put((link_free + delay, piece))
            if link_free > time.monotonic() + delay:  # The link's own buffer is full.
                sleep_until(link_free - delay)
    in_flight.put(None)


def join(near, port, round_trip, rate):
    time.sleep(round_trip)  # TCP's handshake, which the near side has been spared.
    far = socket.create_connection(("127.0.0.1", port))
    for source, sink in [(near, far), (far, near)]:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spawn(carry, source, sink, round_trip / 2, rate)


def accept(listener, *link):
    while True:
        spawn(join, listener.accept()[0], *link)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    spawn(accept, listener, int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
    print(listener.getsockname()[1], flush=True)
    for _ in sys.stdin:
        print(carried[0], flush=True)
