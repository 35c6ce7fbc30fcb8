"""A loopback relay of TCP, which can be away, or hold up a client's bytes until after it has left."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target):
        self.target, self.sockets = target, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.is_away = False
        self.hold_at = None  # bytes, from which on the first client to send them is held up
        self.released, self.answered_late = threading.Event(), threading.Event()
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sockets.append(self.listener)
        self.go_away()
        self.released.set()

    def go_away(self):
        self.is_away = True
        while self.sockets:
            with self.sockets.pop() as end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                if self.is_away:
                    client.close()
                    continue
                server, was_held = socket.create_connection(self.target), threading.Event()
                self.sockets += [client, server]
                for direction in (self.pass_requests, self.pass_replies):
                    threading.Thread(target=direction, args=(client, server, was_held), daemon=True).start()

    def pass_requests(self, client, server, was_held):
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 20):
                if self.hold_at and self.hold_at in data:
                    self.hold_at = None
                    self.released.wait()
                    was_held.set()
                server.sendall(data)

    def pass_replies(self, client, server, was_held):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 20):
                if was_held.is_set():
                    self.answered_late.set()
                else:
                    client.sendall(data)
