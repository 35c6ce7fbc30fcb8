"""Servers that a test has to itself, and so may crash."""

import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psycopg
from demo.stage import free_port
from harness import ROOT
from psycopg.conninfo import conninfo_to_dict, make_conninfo

# Postgres and PgBouncer refuse to run as root.
OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def give_to_owner(path):
    if OWNER:
        shutil.chown(path, "postgres")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(folder):
    """Returns the paths of a self-signed certificate for 127.0.0.1, and of its key."""
    folder.mkdir(exist_ok=True)
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class Server:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / self.kind

    def control(self, command, *options):
        arguments = [ROOT / "tests/servers", command, self.folder, self.kind, *options]
        return subprocess.check_output(arguments, text=True)

    def start(self, *settings):
        options = [word for setting in settings for word in (f"--{self.kind}-set", setting)]
        self.address = shlex.split(self.control("start", *options))[1].split("=", 1)[1]
        return self

    def stop(self):
        self.control("stop")

    def kill(self):
        self.control("kill")


class Broker(Server):
    kind = "kafka"

    def signal(self, number):
        os.kill(int((self.home / "pid").read_text()), number)


class Postgres(Server):
    kind = "postgres"

    def start(self, *settings):
        return super().start("fsync=off", "max_wal_size=256MB", *settings)

    def execute(self, *statements):
        with psycopg.connect(self.address, autocommit=True) as connection:
            return [connection.execute(statement).statusmessage for statement in statements]

    def set(self, name, value):
        self.execute(f"alter system set {name} = '{value}'", "select pg_reload_conf()")

    def follow(self, primary, port):
        """Starts afresh, as a streaming replica."""
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        (self.home / "exports").write_text(f"export A='{make_conninfo(primary.address, port=port)}'\n")
        give_to_owner(self.home)
        programs = Path((primary.home / "data/postmaster.opts").read_text().split()[0]).parent
        backup = [programs / "pg_basebackup", "-d", primary.address, "-D", "data", "-RN", "-c", "fast"]
        subprocess.run(backup, cwd=self.home, check=True, **OWNER)
        return self.start(f"port={port}")


class PgBouncer:
    """In transaction mode, handing each transaction to the backend that has waited longest."""

    def __init__(self, folder, postgres):
        target, self.port = conninfo_to_dict(postgres), free_port()
        (folder / "users").write_text(f'"{target["user"]}" "{target["password"]}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={target['host']} port={target['port']}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
            "server_reset_query_always = 1\n"
        )
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        self.popen = subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, **OWNER)

    def kill(self):
        self.popen.kill()
        self.popen.wait()
