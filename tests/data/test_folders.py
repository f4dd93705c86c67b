import os

import pytest

from rayfsl.config.methods import SampleSettings
from rayfsl.data.folders import read_class_folders
from rayfsl.errors import RayfslError


def tree(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"x")
    return str(root)


def test_clutter_is_not_data_and_other_files_are_named(tmp_path):
    clutter = [".DS_Store", "a/._1.jpg", "a/Thumbs.db", "__MACOSX/a/1.jpg", "a/.ipynb_checkpoints/1.jpg"]
    pictures = ["a/1.JPG", "a/2.heic", "a b/é 1.png"]
    listing = read_class_folders(tree(tmp_path, *clutter, *pictures, "a/notes.txt", "a/png", "cover.png"))
    assert listing.images.paths.to_pylist() == pictures
    assert (listing.images.class_names, listing.images.labels.tolist()) == (("a", "a b"), [0, 0, 1])
    assert (listing.other_files, listing.loose_images) == (["a/notes.txt", "a/png"], ["cover.png"])


def test_nested_folders_are_classes_unless_a_depth_is_given(tmp_path):
    root = tree(tmp_path, "x/1/a.png", "x/2/a.png", "y/1/a.png")
    assert read_class_folders(root).images.class_names == ("x/1", "x/2", "y/1")
    assert read_class_folders(root, 1).images.class_sizes.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["cat/a.png", "cat/batch/b.png"], "different depths.*--class-depth 1"),
        (["train/cat/a.png", "test/cat/a.png"], "splits test, train"),
        (["cat/train/a.png", "cat/val/a.png"], "splits train, val.*--class-depth 1"),
        (["a.png", "b.png"], "not in class folders"),
        (["a/notes.txt"], "does not exist, or holds no images"),
        ([os.fsdecode(b"a/caf\xe9.png")], "not UTF-8"),
    ],
)
def test_an_ambiguous_tree_is_refused_with_the_cause(tmp_path, paths, message):
    with pytest.raises(RayfslError, match=message):
        read_class_folders(tree(tmp_path, *paths))


def test_a_class_may_be_called_train(tmp_path):
    assert read_class_folders(tree(tmp_path, "bus/a.png", "train/a.png")).images.class_names == ("bus", "train")


def test_links_are_followed_and_a_loop_is_refused(tmp_path):
    root = tree(tmp_path, "a/1.png")
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert read_class_folders(root).images.paths.to_pylist() == ["a/1.png", "b/1.png"]
    (tmp_path / "a/up").symlink_to(tmp_path)
    with pytest.raises(RayfslError, match="links back"):
        read_class_folders(root)


def test_the_sample_is_capped_and_a_new_file_barely_moves_it(tmp_path):
    root = tree(tmp_path, *(f"{label}/{number}.png" for label in "abcd" for number in range(30)))

    def sample(seed):
        images = read_class_folders(root).images
        return set(
            images.paths.take(images.sample_rows(SampleSettings(images_per_class=10, classes=3), seed)).to_pylist()
        )

    before = sample(0)
    assert len(before) == 30 and len({path[0] for path in before}) == 3 and sample(1) != before
    tree(tmp_path, f"{min(before)[0]}/00.png")
    assert len(before - sample(0)) <= 1


def test_omniglot_is_read_as_its_characters(real_data):
    images = read_class_folders(str(real_data / "omniglot")).images
    assert (len(images.class_names), len(images), images.class_sizes.min()) == (1623, 32459, 19)
