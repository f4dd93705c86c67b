"""`rayfsl check`, and jobs on manifests, groups and Meta-Dataset's episodes."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import accuracies

import rayfsl
from rayfsl.report.closing import print_outcome


def manifest(folder, name="list.csv", group=None):
    files = sorted(folder.glob("*/*.png"))
    lines = [f"{file.relative_to(folder)},{file.parent.name},{group(file) if group else ''}" for file in files]
    (folder / name).write_text("\n".join([f"path,label,{'patient' if group else ''}", *lines]))
    return folder / name


def test_check_finds_what_is_wrong(own_data, tmp_path, capsys):
    digits = own_data / "digits"
    first, second = digits / "digit_0/00000.png", digits / "digit_1/00012.png"
    shutil.copy(first, first.with_name("copy.png"))
    Image.open(second).save(digits / "digit_2/resaved.bmp")
    shutil.copy(own_data / "photos/china_row0_column0/00000.png", digits / "digit_3/photo.png")
    (digits / "digit_4/broken.jpg").write_text("")
    shutil.copytree(own_data / "letters/U+0041", own_data / "photos/digit_9")
    results = rayfsl.check(digits, source=own_data / "photos", shots=[1, 8], queries=[5, 15], out=tmp_path / "out")
    (found,) = results.datasets
    assert list(found.classes.values()) == [13, 12, 13, 13, *[12] * 6] and list(found.unreadable) == [
        "digit_4/broken.jpg"
    ]
    assert found.duplicates_within_classes == [["digit_0/00000.png", "digit_0/copy.png"]]
    assert found.duplicates_across_classes == [["digit_1/00012.png", "digit_2/resaved.bmp"]]
    assert (found.images_in_source, found.classes_in_source) == (
        {"digit_3/photo.png": "china_row0_column0/00000.png"},
        ["digit_9"],
    )
    assert [fit.ways for fit in found.fits] == [10, 0, 3, 0]
    assert json.loads((tmp_path / "out/check.json").read_text())["format"] == 1
    print_outcome(results)
    assert "digit_1/00012.png = digit_2/resaved.bmp" in capsys.readouterr().out
    with pytest.raises(
        rayfsl.IncompleteJobError, match=r"(?s)cannot use digits. 1 of 124.*cannot use absent"
    ) as raised:
        rayfsl.check([digits, own_data / "absent", own_data / "letters"], max_unreadable=0)
    assert len(raised.value.results.datasets) == 2


def test_a_manifest_gives_the_results_of_its_folders(quick, own_data, tmp_path):
    file = manifest(own_data / "digits")
    assert accuracies(rayfsl.run(f"digits={file}", **quick)) == accuracies(rayfsl.run("digits", **quick))
    for name, support in (("folders", file.parent), ("listed", file)):
        rayfsl.fit(support, backbone=quick["backbone"], out=tmp_path / name)
    rows = [rayfsl.predict(tmp_path / name, file, out=tmp_path / "labels.csv").rows for name in ("folders", "listed")]
    assert rows[0] == rows[1] and rows[0][0].path == "digit_0/00000.png"
    with pytest.raises(rayfsl.RayfslError, match="not a file of predictions"):
        rayfsl.predict(tmp_path / "listed", file, out=file)


def test_missing_files_are_listed_or_past_the_share_refused_with_their_rows(quick, own_data):
    file = manifest(own_data / "digits")
    (own_data / "digits/digit_0/00000.png").unlink()
    (target,) = rayfsl.run(file, **quick | {"max_unreadable": 0.05}).targets
    assert target.unreadable == {"digit_0/00000.png": "missing, or a broken link"}
    (own_data / "digits/digit_0/00002.png").unlink()
    with pytest.raises(
        rayfsl.RayfslError, match=r"2 of 120 images cannot be read.*00002.png \(row 4\).* Paths start at"
    ):
        rayfsl.run(file, **quick)


def test_a_group_column_keeps_near_copies_from_flattering_the_results(quick, own_data, tmp_path):
    for file in sorted((own_data / "letters").glob("*/*.png")):
        for number in range(3) if int(file.stem) % 10 < 4 else ():
            Image.open(file).point(lambda level, number=number: level - number).save(
                file.with_stem(f"{file.stem}_{number}")
            )
        file.unlink()
    file = manifest(own_data / "letters", group=lambda file: file.stem[:5])
    settings = quick | {"shots": [3, 7], "strategies": "auto", "source": "photos"}
    leaky, apart = (rayfsl.run(file, **settings, group_column=column) for column in (None, "patient"))
    assert leaky.results[0].accuracy > apart.results[0].accuracy + 15
    assert apart.targets[0].groups == 104 and "from different groups" in apart.skipped[0].reason
    for episode in pq.read_table(quick["out"] / "episodes.parquet").to_pylist():
        assert not {path[:-6] for path in episode["support"]} & {path[:-6] for path in episode["query"]}
    leaky, apart = (
        rayfsl.fit(file, backbone=quick["backbone"], out=tmp_path / "model", group_column=column).card.expected_accuracy
        for column in (None, "patient")
    )
    assert leaky[0] > apart[0] + 30
    with pytest.raises(rayfsl.RayfslError, match=r"asks for patient, but .* has none"):
        rayfsl.run("digits", **quick, group_column="patient")


def test_meta_datasets_episodes_run_and_are_stored_with_their_shots(quick, capsys):
    settings = quick | {"sampler": "meta-dataset", "episodes": 6}
    results = rayfsl.run(["letters", "flowers"], **settings, source="photos", finetune={"episodes": 1, "steps": 1})
    assert {(row.ways, row.shots) for row in results.results} == {(0, 0)}
    episodes = pq.read_table(quick["out"] / "episodes.parquet", filters=[("target", "=", "letters")]).to_pylist()
    assert len({len(each["classes"]) for each in episodes}) > 2
    for each in episodes:
        assert [path.split("/")[0] for path in each["support"]] == [
            name for name, count in zip(each["classes"], each["shots_by_class"], strict=True) for _ in range(count)
        ]
    mean = sum(each["accuracy_lr"] for each in episodes) / 6
    many = rayfsl.manyway("letters", **settings, methods="lr,sha-cpcc", finetune={"steps": 1})
    assert accuracies(results)["letters", "lr", 0, 0] == pytest.approx(mean) == accuracies(many)["letters", "lr", 0, 0]
    print_outcome(many)
    assert "Meta-Dataset episodes: accuracy" in capsys.readouterr().out


def test_evaluate_leaves_out_the_supports_groups(quick, own_data, tmp_path):
    file = manifest(own_data / "digits", group=lambda file: int(file.stem) // 3)
    header, *rows = file.read_text().splitlines()
    file.with_name("support.csv").write_text("\n".join([header, *rows[::12]]))
    rayfsl.fit(file.with_name("support.csv"), backbone=quick["backbone"], out=tmp_path / "m", group_column="patient")
    assert rayfsl.evaluate(tmp_path / "m", file, group_column="patient").images == 90


def test_check_on_large_jpegs_tangled_groups_and_a_wrong_folder(tmp_path):
    photo = Image.effect_noise((900, 700), 60)
    for number in range(6):
        photo.rotate(number).save(tmp_path / f"{number}.jpg")
    Image.open(tmp_path / "0.jpg").save(tmp_path / "copy.png")
    rows = [f"{number}.jpg,{number // 2},{(number + 1) // 2 % 3}" for number in range(6)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,group", *rows, "copy.png,0,0"]))
    (found,) = rayfsl.check(tmp_path / "list.csv", shots=1, queries=1).datasets
    assert found.duplicates_within_classes == [["0.jpg", "copy.png"]] and found.fits[0].ways == 2
    (tmp_path / "list.csv").write_text("path,label,group\nelsewhere/0.jpg,a,b")
    with pytest.raises(rayfsl.IncompleteJobError, match=r"\(row 2\).*Paths start at"):
        rayfsl.check(tmp_path / "list.csv")
