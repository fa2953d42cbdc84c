"""`make docs`: the manual, the examples, and antsibull-docs' reference as one site. A broken link fails it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
DOCS, EXAMPLES, OUTPUT = (REPOSITORY / name for name in ("docs", "examples", ".dev/docs"))
SOURCE = OUTPUT / "source"
LINK = re.compile(r"(?<=\]\()(?!https://)([^)#\s]+)([^)\s]*)")
OTHER_PAGES = {"README.md": "overview.md", "plugins": "collection/index.rst", "LICENSE": "licence.md"}
LANGUAGES = {".json": "json", ".j2": "jinja", "": "docker"}


def on_the_site(path):
    """Return the page, and perhaps the place in it, that stands for a file of the repository."""
    name = path.relative_to(REPOSITORY)
    if not path.exists():
        sys.exit(f"There is a link to {name}, which does not exist.")
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    if path.is_relative_to(EXAMPLES):
        example, *rest = name.parts[1:]
        return f"examples/{Path(example).stem}.md" + ("#" + re.sub(r"[./]", "", "".join(rest)).lower() if rest else "")
    if path.parent == REPOSITORY / "plugins/modules":
        return f"collection/{path.stem}_module.rst"
    return OTHER_PAGES.get(str(name)) or sys.exit(f"There is a link to {name}, which the site does not have.")


def write(page, text):
    (SOURCE / page).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / page).write_text(text)


def copy_page(path):
    page = on_the_site(path)

    def relinked(link):
        return os.path.relpath(on_the_site((path.parent / link[1]).resolve()), Path(page).parent) + link[2]

    # The modules' seealso names a page by this label.
    label = f"ansible_collections.operatorless.k8s.docsite.{page.removesuffix('.md').replace('/', '_')}"
    write(page, f"({label})=\n{LINK.sub(relinked, path.read_text())}")


def language_of(file):
    is_of_a_chart = (file.parent.parent / "Chart.yaml").exists()
    return "text" if is_of_a_chart else LANGUAGES.get(file.suffix, "yaml+jinja")


def copy_example(path):
    files = [path] if path.is_file() else sorted(each for each in path.rglob("*") if each.is_file())
    sections = (
        f"## {file.relative_to(path if path.is_dir() else EXAMPLES)}\n\n```{language_of(file)}\n{file.read_text()}```\n"
        for file in files
        if file.suffix != ".vault"
    )
    write(on_the_site(path), "\n".join([f"# examples/{path.name}\n", *sections]))


def add_menu():
    """Each section of the index becomes one of the menu. Sphinx objects to a page that is in none."""
    index = (SOURCE / "index.md").read_text()
    sections = {part.partition("\n")[0]: [each[0] for each in LINK.findall(part)] for part in index.split("\n## ")[1:]}
    sections["Examples"] = ["examples/*"]
    menus = (
        "\n".join(["```{toctree}", f":caption: {title}", ":hidden:", ":glob:", "", *pages, "```\n"])
        for title, pages in sections.items()
    )
    write("index.md", "\n".join([index, *menus]))


def main():
    shutil.rmtree(OUTPUT, ignore_errors=True)
    (SOURCE / "collection").mkdir(mode=0o700, parents=True)
    programs = Path(sys.executable).parent
    reference = "--use-current", "--squash-hierarchy", "--fail-on-error", f"--dest-dir={SOURCE / 'collection'}"
    antsibull = programs / "antsibull-docs", f"--config-file={HERE / 'antsibull.cfg'}"
    subprocess.run([*antsibull, "collection", *reference, "operatorless.k8s"], stdin=subprocess.DEVNULL, check=True)
    for page in REPOSITORY / "README.md", *DOCS.rglob("*.md"):
        copy_page(page)
    for example in EXAMPLES.iterdir():
        copy_example(example)
    write("licence.md", f"---\norphan: true\n---\n# Licence\n\n```text\n{(REPOSITORY / 'LICENSE').read_text()}```\n")
    add_menu()
    sphinx = programs / "sphinx-build", "--quiet", "--fail-on-warning", "--jobs=auto", f"--conf-dir={HERE}"
    if subprocess.run(
        [*sphinx, f"--doctree-dir={OUTPUT / 'doctrees'}", SOURCE, OUTPUT / "html"], check=False
    ).returncode:
        sys.exit("The site has the faults above.")
    print(f"Open {OUTPUT / 'html/index.html'}")


if __name__ == "__main__":
    main()
