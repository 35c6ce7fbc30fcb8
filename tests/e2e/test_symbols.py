"""The library is a good guest, as far as its symbols can show."""

import subprocess

from harness import BIN

LIBRARY = BIN.parent / "lib/libwindrow"


def symbols(*arguments):
    listing = subprocess.check_output(["nm", "--format=sysv", *arguments], text=True)
    rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines() if "|" in line]
    assert rows
    return [(row[0].split("@")[0], row[-1]) for row in rows]


def test_exports_only_its_own_names():
    exported = symbols("--dynamic", "--defined-only", f"{LIBRARY}.so")
    assert [name for name, _ in exported if not name.startswith("wr_")] == []


def test_has_no_writable_globals():
    writable = {".data", ".data.rel", ".data.rel.local", ".bss", ".tdata", ".tbss", "*COM*"}
    assert [name for name, section in symbols(f"{LIBRARY}.a") if section in writable] == []


def test_never_exits_prints_or_handles_signals():
    used = {name.removeprefix("__").removesuffix("_chk") for name, _ in symbols("-u", f"{LIBRARY}.a")}
    rude = "exit _exit abort err errx printf puts perror stdout stderr syslog signal sigaction setlocale"
    assert used & set(rude.split()) == set()
