import re

from harness import ROOT


def test_readme_shows_the_minimal_example_whole():
    assert (ROOT / "examples/minimal/main.c").read_text() in (ROOT / "README.md").read_text()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
