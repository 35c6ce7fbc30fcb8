"""Folders depend one way, outside libraries stay in their adapters, and programs use the public API."""

import re

from harness import ROOT

# A folder uses only those before it.
FOLDERS = [
    "base",
    "aggregate",
    "partition",
    "flush",
    "cache",
    "kafka",
    "postgres",
    "engine",
    "codec",
    "monitor",
    "package",
]
ADAPTERS = {
    "openssl/": {"base", "aggregate"},
    "xxhash.h": {"aggregate"},
    "protobuf-c/": {"partition", "codec"},
    "librdkafka/": {"kafka"},
    "libpq-fe.h": {"postgres"},
    "simdjson.h": {"codec"},
}
SYSTEM_HEADER = re.compile(
    r"(sys/\w+|std\w+|assert|ctype|endian|errno|fcntl|float|inttypes|limits|locale|malloc|math|poll|pthread"
    r"|sched|search|signal|strings?|syslog|time|unistd)\.h|\w+"
)


def includes(folder):
    """The file, the folder it lies in, and the header, for each #include."""
    found = [
        (str(path.relative_to(ROOT)), path.relative_to(ROOT / folder).parts[0], header)
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".c", ".h", ".cpp"}
        for header in re.findall(r'^\s*#\s*include ["<](.+?)[">]', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def folder_of(header):
    return header.split("/")[0]


def test_the_librarys_folders_depend_one_way():
    assert [
        (file, header)
        for file, folder, header in includes("lib")
        if folder_of(header) in ("..", *FOLDERS[FOLDERS.index(folder) + 1 :])
    ] == []


def test_only_an_adapter_includes_an_outside_library():
    def is_allowed(folder, header):
        is_ours = folder_of(header) in ("windrow", *FOLDERS) or header.endswith((".pb-c.h", ".inc"))
        is_adapted = any(header.startswith(name) and folder in users for name, users in ADAPTERS.items())
        return is_ours or is_adapted or SYSTEM_HEADER.fullmatch(header)

    everything = includes("lib") + includes("include")
    assert [(file, header) for file, folder, header in everything if not is_allowed(folder, header)] == []


def test_formats_need_little_but_the_public_api():
    inner = set(FOLDERS) - {"base", "codec"}
    used = {header for _, _, header in includes("lib/codec") if folder_of(header) in inner}
    assert used <= {"aggregate/text.h", "kafka/sender.h"}


def test_public_headers_and_programs_reach_into_no_other_folder():
    programs = [path.name for path in (ROOT / "examples").iterdir() if path.name != "common"]
    assert [
        (file, header)
        for file, folder, header in includes("examples") + includes("include")
        if folder_of(header) in ("..", *FOLDERS, *programs)
        and not (folder_of(header) == folder and (ROOT / "examples" / header).exists())
    ] == []
