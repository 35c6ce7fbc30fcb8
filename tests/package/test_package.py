"""Each way of taking windrow into another project, tried outside the checkout."""

import json
import os
import shutil
import struct
import subprocess

import pytest
from harness import BIN, LAST_WEEK, ROOT, series

CORE_MODULES = ["rdkafka", "libpq", "libprotobuf-c", "libcrypto", "libxxhash"]
PROGRAMS = ["admin", "aggregate", "apm", "devices", "ingest", "produce", "sidekiq", "targeting"]


def run(*command, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, folder, *options, **variables):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", *options, **variables)
    run("cmake", "--build", folder, **variables)
    return folder


def only(folder, pattern):
    (found,) = folder.rglob(pattern)
    return found


def assert_minimal_works(program, pipeline, **variables):
    def request(route, duration_ms):
        return b"\x0a" + bytes([len(route)]) + route + b"\x11" + struct.pack("<d", duration_ms)

    pipeline.create_topic()
    pipeline.send([request(b"/a", 10), b"\xff\xff", request(b"/a", 30)])
    settings = pipeline.log_folder / "minimal.conf"
    address = pipeline.address(until_end="true")
    lines = [f"{flag[2:]} = {value}\n" for flag, value in zip(address[::2], address[1::2], strict=True)]
    settings.write_text("".join(lines))
    run(program, settings, **variables)
    assert pipeline.totals() == {
        series(LAST_WEEK, "app", "requests", route="/a"): (2, 2),
        series(LAST_WEEK, "app", "duration_ms", route="/a"): (2, 40),
    }
    assert [offset for offset, _, _ in pipeline.dead_letters()] == [1]


@pytest.fixture
def minimal(tmp_path):
    return shutil.copytree(ROOT / "examples/minimal", tmp_path / "minimal")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Moved after installing, so that no path in it can be absolute."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def only_core_dependencies(tmp_path):
    """A folder in which pkg-config finds the core's libraries, what they require, and nothing else."""
    folder = tmp_path / "pkgconfig"
    folder.mkdir()
    wanted = list(CORE_MODULES)
    for module in wanted:
        shutil.copy(run("pkg-config", "--variable=pcfiledir", module).strip() + f"/{module}.pc", folder)
        required = run("pkg-config", "--print-requires", "--print-requires-private", module)
        wanted += {line.split()[0] for line in required.splitlines()} - set(wanted)
    return folder


@pytest.mark.xdist_group("installed")
def test_minimal_builds_from_the_debian_package(pipeline, minimal, tmp_path):
    run("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-B", tmp_path / "package")
    (package,) = (tmp_path / "package").glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ["librdkafka1", "libpq5", "libprotobuf-c1", "libmimalloc"])
    run("dpkg-checkbuilddeps", "-I", "-d", depends.strip(), "/dev/null")

    run("dpkg-deb", "--extract", package, tmp_path / "root")
    modules = only(tmp_path / "root", "windrow.pc").parent
    flags = run("pkg-config", "--cflags", "--libs", "windrow", "libprotobuf-c", PKG_CONFIG_PATH=modules)
    run("protoc-c", "--c_out=.", "request.proto", cwd=minimal)
    run("cc", "-o", "minimal", "main.c", "request.pb-c.c", *flags.split(), cwd=minimal)
    assert_minimal_works(minimal / "minimal", pipeline, LD_LIBRARY_PATH=modules.parent)


@pytest.mark.xdist_group("installed")
def test_minimal_builds_by_find_package(pipeline, minimal, installed):
    built = build(minimal, minimal / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    assert_minimal_works(built / "windrow-minimal", pipeline)


def test_minimal_builds_by_fetch_content_with_clang(pipeline, minimal, tmp_path, only_core_dependencies):
    repository = tmp_path / "repository"
    for folder in ["include", "lib", "examples", "tests", "bench"]:
        shutil.copytree(ROOT / folder, repository / folder)
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    run("git", "init", "-b", "main", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "All", cwd=repository)

    options = [
        f"-DWINDROW_GIT=file://{repository}",
        "-DWINDROW_WERROR=ON",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    ]
    built = build(
        minimal, minimal / "build", *options, CC="clang-22", PKG_CONFIG_LIBDIR=only_core_dependencies
    )
    commands = {
        entry["file"]: entry["command"] for entry in json.loads((built / "compile_commands.json").read_text())
    }
    assert all("/lib/" in file for file in commands if "/_deps/" in file)
    own_flags = [word for word in commands[str(minimal / "main.c")].split() if word.startswith("-")]
    assert {flag for flag in own_flags if not flag.startswith("-I")} <= {"-isystem", "-o", "-c"}
    assert_minimal_works(built / "windrow-minimal", pipeline)


def test_core_builds_with_only_its_own_dependencies(tmp_path, only_core_dependencies):
    options = ["-DCMAKE_BUILD_TYPE=None", "-DWINDROW_WERROR=ON"]
    built = build(ROOT, tmp_path / "build", *options, CC="gcc", PKG_CONFIG_LIBDIR=only_core_dependencies)
    assert not list(built.rglob("libwindrow-json*"))
    assert "windrow-aggregate" in run(built / "bin/windrow-aggregate", "--version")


@pytest.mark.xdist_group("installed")
def test_every_target_links_from_cpp(installed, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <windrow/windrow.h>\n"
        "int main() { wr_config *config; wr_processor processor;\n"
        "  return wr_config_create(&config) || wr_json_processor_create(&processor, config, nullptr); }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(user CXX)\nfind_package(windrow REQUIRED)\n"
        "foreach(name json json_static)\n"
        "  add_executable(${name} main.cpp)\n  target_link_libraries(${name} windrow::${name})\n"
        "endforeach()\n"
    )
    built = build(tmp_path, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    for name, is_shared in [("json", True), ("json_static", False)]:
        run(built / name)
        assert ("libwindrow.so.0" in run("ldd", built / name)) == is_shared


@pytest.mark.xdist_group("installed")
@pytest.mark.parametrize(
    "compiler", ["gcc -xc -std=c11", "clang++-22 -xc++ -std=c++11", "g++ -xc++ -std=c++23"]
)
def test_each_header_compiles_alone(installed, compiler):
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wno-unused-function", "-Werror"]
    headers = sorted((installed / "include/windrow").glob("*.h"))
    assert len(headers) == len(list((ROOT / "include/windrow").glob("*.h")))
    run(*compiler.split(), *strict, f"-I{installed}/include", *headers)


@pytest.mark.xdist_group("installed")
def test_programs_and_messages_are_installed(installed):
    assert sorted(path.name for path in (installed / "bin").iterdir()) == [
        f"windrow-{name}" for name in PROGRAMS
    ]
    for program in (installed / "bin").iterdir():
        assert run(program, "--version").split()[0] == program.name
        assert "--help" in run(program, "--help")
    protos = installed / "share/windrow/proto"
    assert {"metrics.proto", "job.proto"} <= {path.name for path in protos.iterdir()}
    run("protoc", f"-I{protos}", "-o/dev/null", *protos.iterdir())
