"""Prints one line of totals for the JUnit reports of CTest and pytest."""

import re
import sys
from collections import Counter
from xml.etree import ElementTree

CMOCKA_VERDICT = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] (\S+)$", re.MULTILINE)


def verdicts(test: ElementTree.Element) -> Counter[str]:
    """A cmocka suite counts once for each of its cases; any other test, once."""
    # cmocka names failed and skipped cases again in its own summary, hence the set.
    named = set(CMOCKA_VERDICT.findall(test.findtext("system-out", "")))
    cases: Counter[str] = Counter(verdict for verdict, _ in named)
    if test.find("failure") is not None or test.find("error") is not None:
        return cases | Counter(["FAILED"])
    return cases or Counter(["OK" if test.find("skipped") is None else "SKIPPED"])


def main() -> None:
    totals: Counter[str] = Counter()
    for report in sys.argv[1:]:
        for test in ElementTree.parse(report).iter("testcase"):
            totals += verdicts(test)
    print(f"{totals['OK']} passed, {totals['FAILED']} failed, {totals['SKIPPED']} skipped")


if __name__ == "__main__":
    main()
