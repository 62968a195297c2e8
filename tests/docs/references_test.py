"""What the pages refer to exists, and so do the pages that the source refers to."""
import re
import unittest

from pages import DOCS, ROOT, anchors, prose

PRODUCT = "api bench coll compat gpu io packaging rma runtime tools topo transports".split()
TEXT = {".c", ".h", ".cc", ".cu", ".py", ".in", ".1", ".f90", ".F90", ""}
SETTING = re.compile(r"(?<!-D)HALYARD_\w+")
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("*/README.md"), *DOCS.rglob("*.md")]


def read_sources(folders):
    """{path: text}, in which string literals that follow each other are joined."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")
             if path.is_file() and path.suffix in TEXT]
    return {path: re.sub(r'"\s*\\?\n\s*"', "", path.read_text()).replace('\\"', '"') for path in paths}


def leads_somewhere(folder, target, own_page=None):
    name, _, anchor = target.partition("#")
    path = folder / name if name else own_page
    return path.exists() and (not anchor or anchor in anchors(path))


class References(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.product = read_sources(PRODUCT)
        cls.others = read_sources(["examples", "scripts", "tests/standin", "tests/support"])

    def test_links_and_anchors(self):
        links = [(page, target) for page in PAGES
                 for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))]
        self.assertGreater(len(links), 100)
        self.assertEqual([f"{page.relative_to(ROOT)}: {target}" for page, target in links
                          if not leads_somewhere(page.parent, target, page)], [])

    def test_each_page_is_in_an_index(self):
        self.assertEqual([str(page) for page in DOCS.rglob("*.md") if page.name != "README.md"
                          and f"]({page.name})" not in prose(page.with_name("README.md"))], [])

    def test_pages_that_the_source_names(self):
        named = [(path, target) for path, text in {**self.product, **self.others}.items()
                 for target in re.findall(r"(?<![\w/-])(?:see-)?(\w[\w/-]*\.md\b(?:#[\w-]+)?)", text)]
        self.assertIn("migrating.md", [target for _, target in named])
        self.assertEqual([f"{path.relative_to(ROOT)}: {target}" for path, target in named
                          if not leads_somewhere(ROOT, target) and not leads_somewhere(DOCS, target)], [])

    def test_quoted_messages(self):
        cells = re.findall(r"(?m)^\| (`.*?`) \|", prose(DOCS / "troubleshooting.md"))
        parts = [part.strip() for cell in cells for message in re.findall("`(.*?)`", cell)
                 for part in message.split("…")]
        self.assertGreater(len(parts), 50)
        code = re.sub(r"(?s)(?<!\S)/\* .*?\*/", "", "".join(self.product.values()))
        self.assertEqual([part for part in parts if part not in code], [])

    def test_settings(self):
        named = {name for page in DOCS.rglob("*.md") for name in SETTING.findall(page.read_text())}
        known = SETTING.findall((DOCS / "settings.md").read_text() + "".join(self.product.values()))
        self.assertIn("HALYARD_LOG", named)
        self.assertEqual(named - set(known), set())


if __name__ == "__main__":
    unittest.main()
