import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
EXAMPLES = {
    name: code
    for name, text in PAGES.items()
    if (code := "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)))
}


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, request):
    if not re.search("torch|lsi", EXAMPLES[page], re.I):
        request.getfixturevalue("children_without_torch")
    (tmp_path / "example.py").write_text(EXAMPLES[page], encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", prose(PAGES[page]))
    assert [link for link in links if not leads_somewhere(ROOT / page, link)] == []


def test_pages_that_the_source_names_exist():
    folders = ("qd_envs", "ribs_qdhf", "benchmarks", "examples", "tests")
    source = "".join(
        path.read_text(encoding="utf-8") for name in folders for path in (ROOT / name).rglob("*.py")
    )
    assert set(re.findall(r"docs/[\w/-]+\.md", source)) <= set(PAGES)


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts/api_reference.py"))["page"]()
    assert PAGES["docs/reference/api.md"] == written, "Run python scripts/api_reference.py."
