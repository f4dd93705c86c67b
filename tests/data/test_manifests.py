"""Manifests as people save them."""

import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rayfsl.data.manifests import Columns, read_manifest
from rayfsl.errors import RayfslError

ROWS = [("a/1.png", "007", "p1"), ("a/é 2.png", "NA", "p1"), ("b,c/3.png", 'crème; "x"', "01"), ("4.png", "7", "1")]
CLEAN = 'path,label,group\na/1.png,007,p1\na/é 2.png,NA,p1\n"b,c/3.png","crème; ""x""",01\n4.png,7,1\n'
SEMICOLONS = 'path;label;group\na/1.png;007;p1\na/é 2.png;NA;p1\nb,c/3.png;"crème; ""x""";01\n4.png;7;1\n'
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "Excel's hint": f"sep=;\n{SEMICOLONS}",
    "tabs": "".join("\t".join(row) + "\n" for row in [("path", "label", "group"), *ROWS]),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("path,label,group", " PATH ,Label, Group"),
    "other names": CLEAN.replace("path,label", "File Name,class"),
    "blank rows and a title": "My parts,,\n\n" + CLEAN.replace("p1\n", "p1\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "spaces": CLEAN.replace(",007,", ", 007 , ").replace(',"crème', ', "crème'),
    "backslashes and dots": CLEAN.replace("a/1", ".\\a\\1").replace("4.png", "a/../4.png"),
    "absolute": CLEAN.replace("a/1", "{root}/a/1"),
    "no-break spaces": CLEAN.replace("; ", ";\xa0"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "pandas' index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "joined twice": CLEAN + "\ufeff" + CLEAN,
    "a group's case": CLEAN.replace("NA,p1", "NA,P1"),
    "clutter": CLEAN + "a/.DS_Store,007,p1\n",
}


@pytest.fixture
def root(tmp_path):
    for path, *_ in ROWS:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(b"x")
    return tmp_path


def read(root, content, split=None, **columns):
    (root / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_manifest(str(root / "list.csv"), Columns(**columns), split)


def assert_is_clean(listing):
    images = listing.images
    found = dict(zip(images.paths.to_pylist(), zip(images.labels, images.groups, strict=True), strict=True))
    assert [images.class_names[found[path][0]] for path, *_ in ROWS] == [label for _, label, _ in ROWS]
    assert found["a/1.png"][1] == found["a/é 2.png"][1] and len(set(images.groups)) == 3
    assert len(images) == 4 and not listing.missing


@pytest.mark.parametrize("name", SAVED)
def test_a_manifest_saved_another_way_reads_the_same(root, name):
    assert_is_clean(read(root, SAVED[name].replace("{root}", str(root))))


def test_parquet_and_named_columns(root):
    paths, labels, groups = zip(*ROWS, strict=True)
    table = {"photo": paths, "kind": pa.array(labels).dictionary_encode(), "patient": groups, "label": [[1]] * 4}
    pq.write_table(pa.table(table), root / "list.parquet")
    assert_is_clean(read_manifest(str(root / "list.parquet"), Columns("photo", "Kind", "patient")))
    pq.write_table(pa.table({"path": paths, "label": [1.0, 2.0, 1.0, 2.5]}), root / "list.parquet")
    assert read_manifest(str(root / "list.parquet"), Columns()).images.class_names == ("1", "2", "2.5")


def test_a_split_column_is_never_pooled_silently(root):
    content = "path,label,split\na/1.png,x,train\n4.png,y,Test\n"
    with pytest.raises(RayfslError, match=r"'test', 'train'. Take one, as in manifest@train:"):
        read(root, content)
    assert [read(root, content, split).images.class_names for split in ("test", "all")] == [("y",), ("x", "y")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named path: its header has nothing"),
        ("path,label\n", "holds no labelled images"),
        ("a/1.png,cat\n4.png,dog\n", "no column named path: its header has 'a/1.png', 'cat'"),
        ("path;kind\n4.png;dog\n", "no column named label: its header has 'path', 'kind'.*--label-column"),
        ("file,image,label\n", "each of 'file', 'image' could be the path"),
        ("path,label\n\n4.png,\n", "Row 3 .* has no label"),
        ("path,label\n4.png\n", "Row 2 .* has no label"),
        ("path,label,group\n4.png,x,\n", "Row 2 .* has no group"),
        ("path,label\n4.png,cat, tabby\n", "Row 2 .* has 3 cells"),
        ("path,label\n4.png,cat\n./4.png,dog\n", "Rows 2 and 3 .* both name 4.png, as 'cat' and as 'dog'"),
        ('path,label\na/1.png,"cat\n4.png,dog\n', "Row 2 .* not valid CSV"),
        ('path,label\na/1.png,"cat\n4.png,12"\n', "Row 2 .* runs over several lines"),
        (CLEAN.encode("cp1252"), "Row 3 .* is not UTF-8"),
        (CLEAN.encode("utf-16"), "Row 1 .* is not UTF-8"),
    ],
)
def test_an_ambiguous_manifest_gets_its_cause_and_row(root, content, message):
    with pytest.raises(RayfslError, match=message):
        read(root, content)


def test_bare_names_are_found_in_the_one_folder_that_has_them(root):
    listing = read(root, "image,label\n1.png,x\né 2.png,y\n")
    assert (listing.images.location, listing.missing) == (str(root / "a"), [])
    (root / "b,c/1.png").write_bytes(b"x")
    with pytest.raises(RayfslError, match="is in each of a, b,c"):
        read(root, "image,label\n1.png,x\n")
