"""Every fenced block of the manual that names its language is compiled, run or loaded."""

import ctypes
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from harness import BIN, PATIENCE_S, ROOT, now_ms

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MINIMAL = ROOT / "examples/minimal"
STAGE = ROOT / "tests/docs/stage.sh"
STAGED_COMMANDS = {"echo", "printf", "psql", *re.findall(r"(?m)^([\w-]+)\(\)", STAGE.read_text())}
PATIENT = ("--set", "start_timeout=60s")
# Grafana's macros, and the outline of a table, of which each column must exist.
SQL_EXPANSIONS = {
    r"\$__timeFilter\((\w+)\)": r"\1 BETWEEN '2020-01-01T00:00:00Z' AND '2200-01-01T00:00:00Z'",
    r"\$__timeGroupAlias\((\w+), \$__interval\)": r'floor(extract(epoch from \1)/300)*300 AS "time"',
    r"(?m)^(\w+\.\w+) +\((\w+) primary key(.*)\)$": r"SELECT count((\2\3)) FROM \1;",
}
C_PRELUDE = """#include <stdio.h>
#include <stdlib.h>
#include <windrow/windrow.h>
#include "request.pb-c.h"
"""


def blocks(*languages):
    return {
        f"{page.name}:{page.read_text().count(chr(10), 0, found.start()) + 1}": found[2]
        for page in PAGES
        for found in FENCE.finditer(page.read_text())
        if found[1] in languages
    }


def each(found):
    return pytest.mark.parametrize("block", found.values(), ids=found.keys())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def commands(script):
    """The words of each simple command, up to any redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="&|>")
        lexer.whitespace_split = True
        for command in re.split(r"\0(?:&&|&|\|)(?:\0|$)", "\0".join(lexer)):
            if command:
                yield command.split("\0>")[0].removeprefix("build/bin/").split("\0")


def is_staged(script):
    return all(words[0] in STAGED_COMMANDS for words in commands(script))


def test_no_language_goes_unchecked():
    # test_monitor.py checks the YAML, which is Prometheus's.
    checked = {"", "c", "cmake", "console", "ini", "json", "python", "sh", "sql", "yaml"}
    assert {language for page in PAGES for language, _ in FENCE.findall(page.read_text())} <= checked


def test_readme_shows_the_minimal_processor():
    (processor,) = [block for place, block in blocks("c").items() if place.startswith("README")]
    assert processor in (MINIMAL / "main.c").read_text()


def test_readme_lists_every_page():
    assert set(re.findall(r"\(docs/(\w+\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"


def as_c_file(block):
    """A last paragraph of bare statements becomes a function that is given the usual names."""
    head, _, last = block.rpartition("\n\n")
    if not re.search(r"(?m)^(if |wr_\w+)\(", last):
        return C_PRELUDE + block
    return f"""{C_PRELUDE}{head}
        #pragma GCC diagnostic ignored "-Wunused-result"
        void statements(wr_config *config, wr_engine *engine, wr_pipeline *pipeline, wr_processor processor,
                        wr_alarm_fn on_alarm, void *user, wr_error error) {{ {last} }}"""


@each(blocks("c"))
def test_c_compiles(block, tmp_path):
    run("protoc-c", f"--c_out={tmp_path}", "request.proto", cwd=MINIMAL)
    (tmp_path / "block.c").write_text(as_c_file(block))
    warnings = ["-Wall", "-Werror", "-Wno-unused-function", "-Wno-unused-const-variable"]
    run("cc", "-c", "-std=c11", *warnings, f"-I{ROOT}/include", "block.c", cwd=tmp_path)


@each(blocks("cmake"))
def test_cmake_is_that_of_the_minimal_example(block):
    example = {line.strip() for line in (MINIMAL / "CMakeLists.txt").read_text().splitlines()}
    assert set(block.splitlines()) <= example


@each(blocks("python"))
def test_python_runs(block, tmp_path):
    run("protoc", f"--python_out={tmp_path}", "metrics.proto", cwd=ROOT / "lib/codec")
    run(sys.executable, "-c", block, cwd=tmp_path)


@each(blocks("json"))
def test_json_parses(block):
    for value in re.split(r"\n(?=\{)", block):
        json.loads(value)


@each(blocks("ini"))
def test_settings_load(block, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "settings").write_text(re.sub(r"/run/secrets/\S+", f"{tmp_path}/secret", block))
    for variable in re.findall(r"_env *= *(\w+)", block):
        monkeypatch.setenv(variable, "dbname=metrics")
    library = ctypes.CDLL(BIN.parent / "lib/libwindrow.so")
    config, error = ctypes.c_void_p(), ctypes.create_string_buffer(4096)
    assert library.wr_config_create(ctypes.byref(config)) == 0
    status = library.wr_config_load(config, bytes(tmp_path / "settings"), error)
    library.wr_config_destroy(config)
    assert status == 0, error.value


def test_sql_runs_and_finds_the_metrics(pipeline):
    pipeline.create_topic()
    pipeline.launch("windrow-apm", *pipeline.address(threads=1), "--until-end", *PATIENT).wait()
    pipeline.launch("windrow-devices", "add", "shop", "--postgres", pipeline.postgres, *PATIENT).wait()
    lines = ["requests:1|c|#route:/cart", "duration_ms:12|h|#route:/cart", "user_id:ann|s"]
    pipeline.send(lines, key="shop", time_ms=now_ms() - 300_000)
    pipeline.run_to_end(*PATIENT)

    queries = blocks("sql")
    (grants,) = [block for block in queries.values() if "TO engine, dashboard" in block]
    for place, block in queries.items():
        for pattern, expansion in (SQL_EXPANSIONS | {"'web'": f"'{pipeline.name}'"}).items():
            block = re.sub(pattern, expansion, block)
        with pipeline.database.transaction(force_rollback=True):
            pipeline.database.execute(f"create role engine; create role dashboard; {grants}")
            if place.startswith("sql.md"):
                pipeline.database.execute("set local role dashboard")
            for result in pipeline.database.execute(block).results():
                assert result.description is None or result.fetchall(), f"{place} finds nothing"


@each({place: block for place, block in blocks("sh").items() if is_staged(block)})
def test_shell_runs(block, pipeline, tmp_path):
    pipeline.create_topic()
    if "dead-letters" in block:
        pipeline.send(["hits:1|c", "hits:1|c|@7"])
        pipeline.run_to_end(*PATIENT)
    address = pipeline.address()
    settings = [f"{flag[2:]} = {value}\n" for flag, value in zip(address[::2], address[1::2], strict=True)]
    (tmp_path / "web.conf").write_text("".join(settings))
    (tmp_path / "events.json").write_text('[{"app": {"id": "shop"}}]')
    (tmp_path / "statsd.log").write_text("hits:1|c\n")
    (tmp_path / "keys").write_text("a-long-secret shop\n")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    variables = {"KAFKA": pipeline.brokers, "DB": pipeline.postgres, "TOPIC": pipeline.name}
    environment = os.environ | variables | {"BIN": str(BIN.resolve())}

    # The stage itself puts servers in the background, and waits until they listen.
    script = STAGE.read_text() + re.sub(r"build/bin/| &$", "", block, flags=re.MULTILINE)
    shell = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment, start_new_session=True)
    try:
        assert shell.wait(3 * PATIENCE_S) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@each(
    {place: block for place, block in blocks("sh").items() if not is_staged(block)}
    | {place: "\n".join(re.findall(r"(?m)^\$ (.*)", block)) for place, block in blocks("console").items()}
)
def test_other_shell_names_real_scripts_and_options(block, tmp_path):
    """These install, build or need more than Kafka and Postgres, so they are not run."""
    run("bash", "-n", input=block)
    (tmp_path / "web.conf").touch()
    for program, *arguments in commands(block):
        if program.startswith("windrow-"):
            run(BIN.resolve() / program, *arguments, "--help", cwd=tmp_path)
        elif "/" in program:
            assert os.access(ROOT / program, os.X_OK)
