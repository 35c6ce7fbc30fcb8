"""A loopback proxy to Postgres that can stop a flush at a chosen message."""

import contextlib
import enum
import re
import socket
import threading
import time


class Moment(enum.Enum):
    MID_COPY = "the server has rows, and waits for the end of the COPY"
    BEFORE_COMMIT = "the server has updated the checkpoint row, and waits for COMMIT"
    BEFORE_REPLY = "the server has committed a flush, and the client has not heard"


class Trap:
    """Holds up the first connection to reach the moment with rows, until it is released or cut."""

    def __init__(self, moment):
        self.moment = moment
        self.link = None
        self.released = threading.Event()

    def roll_back(self):
        """Turns the COMMIT that is held into a ROLLBACK, whose tag then comes as its answer."""
        parse = b"\0ROLLBACK\0\0\0"
        self.link.request = b"P" + (len(parse) + 4).to_bytes(4, "big") + parse
        self.released.set()

    def cut(self):
        self.link.close()
        self.released.set()


def message(stream, header_size=5):
    header = stream.read(header_size)
    if len(header) < header_size:
        raise ConnectionError
    return header + stream.read(int.from_bytes(header[-4:], "big") - 4)


class Link:
    def __init__(self, proxy, client):
        self.proxy, self.sockets = proxy, [client]
        self.application = self.request = None
        self.has_rows = self.is_committing = False
        threading.Thread(target=self.pump, args=(self.pass_requests,), daemon=True).start()

    def close(self):
        for end in self.sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def pump(self, direction):
        with contextlib.suppress(OSError):
            direction()
        self.close()

    def forward(self, data, end):
        self.proxy.answering.wait()
        end.sendall(data)

    def pass_requests(self):
        self.sockets.append(socket.create_connection(("127.0.0.1", self.proxy.target_port)))
        client, server = self.sockets
        for end in self.sockets:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self.pump, args=(self.pass_replies,), daemon=True).start()
        with client.makefile("rb") as stream:
            startup = message(stream, 4)
            self.application = re.search(rb"application_name\0([^\0]*)", startup)[1].decode()
            self.forward(startup, server)
            while True:
                self.request = message(stream)
                self.watch(self.request[:1], self.request[5:])
                self.forward(self.request, server)

    def watch(self, kind, body):
        if kind == b"Q" and body.startswith((b"BEGIN", b"ROLLBACK", b"COPY windrow.window_rows")):
            self.has_rows, self.is_committing = body.startswith(b"COPY"), False
        elif kind == b"c" and self.has_rows:
            self.proxy.reach(Moment.MID_COPY, self)
        elif kind == b"P" and body.startswith(b"\0SELECT windrow.advance"):
            time.sleep(self.proxy.flush_delay_s)
        elif kind == b"P" and body.startswith(b"\0COMMIT") and self.has_rows:
            self.proxy.reach(Moment.BEFORE_COMMIT, self)
            self.has_rows, self.is_committing = False, True

    def pass_replies(self):
        client, server = self.sockets
        with server.makefile("rb") as stream:
            while True:
                reply = message(stream)
                if self.is_committing and reply[:1] + reply[5:] == b"CCOMMIT\0":
                    self.is_committing = False
                    self.proxy.reach(Moment.BEFORE_REPLY, self)
                self.forward(reply, client)


class Proxy:
    """Clients must ask for no encryption."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.flush_delay_s = 0
        self.answering = threading.Event()
        self.answering.set()
        self.trap, self.lock = None, threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                Link(self, self.listener.accept()[0])

    def reach(self, moment, link):
        with self.lock:
            trap = self.trap
            if not trap or trap.link or trap.moment != moment:
                return
            trap.link = link
        trap.released.wait()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
